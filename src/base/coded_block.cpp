#include "base/coded_block.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/half.h"

namespace paceline {
namespace {

constexpr int kHalf = CodedBlock::kSize / 2;

template <class T>
T take(const std::uint8_t*& bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  bytes += sizeof value;
  return value;
}

/// Adds to `count` codes one bit field of as many bytes, eight at a time.
void add_field(const std::uint8_t* bytes, int count, int from_bit, int bits, int to_bit,
               std::uint8_t* codes) {
  const std::uint64_t mask = 0x0101010101010101ULL * ((1U << bits) - 1);
  for (int i = 0; i < count; i += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, codes + i, sizeof word);
    word |= (take<std::uint64_t>(bytes) >> from_bit & mask) << to_bit;
    std::memcpy(codes + i, &word, sizeof word);
  }
}

/// Sixteen bytes: the first half of the block in their low nibbles, and the second in their high.
void add_split_nibbles(const std::uint8_t* bytes, CodedBlock& block) {
  add_field(bytes, kHalf, 0, 4, 0, block.codes);
  add_field(bytes, kHalf, 4, 4, 0, block.codes + kHalf);
}

void decode_single(const ElementFormat& format, const std::uint8_t* bytes, CodedBlock& block) {
  if (format.has_exponent()) {
    block.exponent = take<std::uint8_t>(bytes);
  } else {
    block.scale = take<std::uint16_t>(bytes);
  }
  if (format.minimum) block.minimum = take<std::uint16_t>(bytes);
  if (format.bits == 8) {
    std::memcpy(block.codes, bytes, sizeof block.codes);
    for (std::uint8_t& code : block.codes) code ^= 0x80;
    return;
  }
  if (format.bits == 5) {
    const auto fifth_bits = take<std::uint32_t>(bytes);
    for (int i = 0; i < CodedBlock::kSize; ++i) block.codes[i] = (fifth_bits >> i & 1) << 4;
  }
  add_split_nibbles(bytes, block);
}

void decode_q4_k_or_q5_k(int bits, const std::uint8_t* bytes, CodedBlock* blocks) {
  const auto scale = take<std::uint16_t>(bytes);
  const auto minimum = take<std::uint16_t>(bytes);
  const std::uint8_t* const sixes = bytes;  // Sixteen 6-bit numbers in 12 bytes.
  const std::uint8_t* const fifth_bits = bytes + 12;
  const std::uint8_t* const nibbles = fifth_bits + (bits == 5 ? 32 : 0);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    const auto six_bits = [&](int list) {
      if (b < 4) return sixes[4 * list + b] & 63;
      return (sixes[4 + b] >> 4 * list & 15) | (sixes[4 * list + b - 4] >> 6 << 4);
    };
    CodedBlock& block = blocks[b];
    block.scale = scale;
    block.minimum = minimum;
    block.multipliers[0] = block.multipliers[1] = static_cast<std::int8_t>(six_bits(0));
    block.minimum_multiplier = static_cast<std::int8_t>(-six_bits(1));
    add_field(nibbles + b / 2 * 32, 32, b % 2 * 4, 4, 0, block.codes);
    if (bits == 5) add_field(fifth_bits, 32, b, 1, 4, block.codes);
  }
}

void decode_q6_k(const std::uint8_t* bytes, CodedBlock* blocks) {
  const std::uint8_t* const top_bits = bytes + 128;
  const std::uint8_t* const multipliers = bytes + 192;
  const std::uint8_t* last = bytes + 208;
  const auto scale = take<std::uint16_t>(last);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    CodedBlock& block = blocks[b];
    block.scale = scale;
    std::memcpy(block.multipliers, multipliers + 2 * b, 2);
    add_field(bytes + b / 4 * 64 + b % 2 * 32, 32, b % 4 / 2 * 4, 4, 0, block.codes);
    add_field(top_bits + b / 4 * 32, 32, b % 4 * 2, 2, 4, block.codes);
  }
}

void decode_iq4_xs(const std::uint8_t* bytes, CodedBlock* blocks) {
  const auto scale = take<std::uint16_t>(bytes);
  const auto top_bits = take<std::uint16_t>(bytes);
  const auto low_bits = take<std::uint32_t>(bytes);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    const int multiplier = static_cast<int>(low_bits >> 4 * b & 15) + (top_bits >> 2 * b & 3) * 16;
    blocks[b].scale = scale;
    blocks[b].multipliers[0] = blocks[b].multipliers[1] = static_cast<std::int8_t>(multiplier - 32);
    add_split_nibbles(bytes + b * kHalf, blocks[b]);
  }
}

}  // namespace

void CodedBlock::to_floats(ElementType type, float* weights) const {
  const ElementFormat& format = format_of(type);
  const auto table = values_of(format.table);
  const float unit = format.has_exponent() ? std::ldexp(1.0F, exponent - 128) : f16_to_float(scale);
  const float constant = f16_to_float(minimum) * static_cast<float>(minimum_multiplier);
  for (int i = 0; i < kSize; ++i) {
    const int value = format.has_table() ? table[codes[i]] : codes[i] - format.bias;
    const int half = i / kHalf;
    weights[i] = unit * static_cast<float>(multipliers[half]) * static_cast<float>(value);
    if (format.minimum) weights[i] += constant;
  }
}

void decode_blocks(ElementType type, const std::byte* stored, std::size_t elements,
                   CodedBlock* blocks) {
  const ElementFormat& format = format_of(type);
  std::fill_n(blocks, elements / CodedBlock::kSize, CodedBlock{});
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
  for (std::size_t done = 0; done < elements; done += format.unit_elements) {
    CodedBlock* const unit = blocks + done / CodedBlock::kSize;
    if (format.multipliers == 0) {
      decode_single(format, bytes, *unit);
    } else if (type == ElementType::q6_k) {
      decode_q6_k(bytes, unit);
    } else if (type == ElementType::iq4_xs) {
      decode_iq4_xs(bytes, unit);
    } else {
      decode_q4_k_or_q5_k(format.bits, bytes, unit);
    }
    bytes += format.unit_bytes;
  }
}

}  // namespace paceline
