#include "base/coded_block.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/codebooks.h"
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

/// Adds to `count` codes one bit field of as many bytes, sixteen at a time.
[[gnu::always_inline]] inline void add_field(const std::uint8_t* bytes, int count, int from_bit,
                                             int bits, int to_bit, std::uint8_t* codes) {
  using Sixteen = std::uint64_t __attribute__((vector_size(16)));
  const std::uint64_t mask = 0x0101010101010101ULL * ((1U << bits) - 1);
  for (int i = 0; i < count; i += sizeof(Sixteen)) {
    Sixteen words;
    std::memcpy(&words, codes + i, sizeof words);
    words |= (take<Sixteen>(bytes) >> from_bit & mask) << to_bit;
    std::memcpy(codes + i, &words, sizeof words);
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
#pragma GCC unroll 8
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    const auto six_bits = [&](int list) {
      if (b < 4) return sixes[4 * list + b] & 63;
      return (sixes[4 + b] >> 4 * list & 15) | (sixes[4 * list + b - 4] >> 6 << 4);
    };
    CodedBlock& block = blocks[b];
    block.scale = scale;
    block.minimum = minimum;
    block.multipliers[0] = block.multipliers[1] = static_cast<std::int8_t>(six_bits(0));
    block.minimum_multipliers[0] = block.minimum_multipliers[1] =
        static_cast<std::int8_t>(-six_bits(1));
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

/// The first 64 bytes of Q2_K's codes, or of Q3_K's.
void add_bit_pairs(const std::uint8_t* bytes, int b, CodedBlock& block) {
  add_field(bytes + b / 4 * 32, 32, b % 4 * 2, 2, 0, block.codes);
}

void decode_q2_k(const std::uint8_t* bytes, CodedBlock* blocks) {
  const std::uint8_t* last = bytes + 80;
  const auto scale = take<std::uint16_t>(last);
  const auto minimum = take<std::uint16_t>(last);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    CodedBlock& block = blocks[b];
    block.scale = scale;
    block.minimum = minimum ^ 0x8000;  // It is subtracted.
    for (int half = 0; half < 2; ++half) {
      block.multipliers[half] = static_cast<std::int8_t>(bytes[2 * b + half] & 15);
      block.minimum_multipliers[half] = static_cast<std::int8_t>(bytes[2 * b + half] >> 4);
    }
    add_bit_pairs(bytes + 16, b, block);
  }
}

void decode_q3_k(const std::uint8_t* bytes, CodedBlock* blocks) {
  const std::uint8_t* const sixes = bytes + 96;
  const std::uint8_t* last = sixes + 12;
  const auto scale = take<std::uint16_t>(last);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    blocks[b].scale = scale;
    for (int i = 2 * b; i < 2 * b + 2; ++i) {
      const int stored = (sixes[i % 8] >> i / 8 * 4 & 15) | (sixes[8 + i % 4] >> i / 4 * 2 & 3)
                                                                << 4;
      blocks[b].multipliers[i % 2] = static_cast<std::int8_t>(stored - 32);
    }
    add_bit_pairs(bytes + 32, b, blocks[b]);
    add_field(bytes, 32, b, 1, 2, blocks[b].codes);
  }
}

/// What a block of a format with a codebook says beside its entries.
struct SignsAndSizes {
  std::uint32_t signs = 0;
  unsigned sizes = 0;  ///< A nibble n for each half, whose multiplier is 2n + 1.
};

/// The eighth sign makes the number of minuses even.
std::uint32_t with_parity(std::uint32_t seven) { return seven | (std::popcount(seven) & 1U) << 7; }

/// Four times seven signs, and then one size.
SignsAndSizes split_word(const std::uint8_t* bytes) {
  const auto word = take<std::uint32_t>(bytes);
  SignsAndSizes found{.sizes = (word >> 28) * 0x11};
  for (int i = 0; i < 4; ++i) found.signs |= with_parity(word >> 7 * i & 127) << 8 * i;
  return found;
}

/// `bytes` follow the scale of the group, of which this is block `b`.
SignsAndSizes read_entries(ElementType type, const std::uint8_t* bytes, int b,
                           std::uint16_t* entries) {
  const auto word_at = [](const std::uint8_t* at) { return take<std::uint32_t>(at); };
  if (type == ElementType::iq2_xxs) {
    std::copy_n(bytes + 8 * b, 4, entries);
    return split_word(bytes + 8 * b + 4);
  }
  if (type == ElementType::iq3_xxs) {
    std::copy_n(bytes + 8 * b, 8, entries);
    return split_word(bytes + 64 + 4 * b);
  }
  if (type == ElementType::iq2_s) {
    for (int i = 0; i < 4; ++i) entries[i] = bytes[4 * b + i] | (bytes[64 + b] >> 2 * i & 3) << 8;
    return {word_at(bytes + 32 + 4 * b), bytes[72 + b]};
  }
  if (type == ElementType::iq3_s) {
    for (int i = 0; i < 8; ++i) entries[i] = bytes[8 * b + i] | (bytes[64 + b] >> i & 1) << 8;
    return {word_at(bytes + 72 + 4 * b), (bytes[104 + b / 2] >> b % 2 * 4 & 15U) * 0x11};
  }
  SignsAndSizes found{.sizes = bytes[64 + b]};
  bytes += 8 * b;
  for (int i = 0; i < 4; ++i) {
    const auto both = take<std::uint16_t>(bytes);
    entries[i] = both & 511;
    found.signs |= with_parity(both >> 9) << 8 * i;
  }
  return found;
}

void decode_by_codebook(ElementType type, const std::uint8_t* bytes, CodedBlock* blocks) {
  const auto scale = take<std::uint16_t>(bytes);
  for (int b = 0; b < CodedBlock::kGroup; ++b) {
    CodedBlock& block = blocks[b];
    const auto [signs, sizes] = read_entries(type, bytes, b, block.entries);
    block.scale = scale;
    block.multipliers[0] = static_cast<std::int8_t>(2 * (sizes & 15) + 1);
    block.multipliers[1] = static_cast<std::int8_t>(2 * (sizes >> 4) + 1);
    block.look_up_entries(type, signs);
  }
}

}  // namespace

void CodedBlock::look_up_entries(ElementType type, std::uint32_t signs) {
  const std::uint32_t* const codebook = codebook_of(type);
  const int steps = kSize / 4 / format_of(type).entries();
  for (int step = 0; step < kSize / 4; ++step, signs >>= 4) {
    // The product puts four bits in four bytes.
    const std::uint32_t four = (codebook[entries[step / steps]] >> step % steps * 4 & 0x07070707) |
                               ((signs & 15) * 0x00204081 & 0x01010101) << 3;
    std::memcpy(codes + 4 * step, &four, sizeof four);
  }
}

void CodedBlock::to_floats(ElementType type, float* weights) const {
  const ElementFormat& format = format_of(type);
  const auto table = values_of(format.table);
  const float unit = format.has_exponent() ? std::ldexp(1.0F, exponent - 128)
                                           : f16_to_float(scale) * format.scale_unit();
  const float constant = f16_to_float(minimum);
  for (int i = 0; i < kSize; ++i) {
    const int value = format.has_table() ? table[codes[i]] : codes[i] - format.bias;
    const int half = i / kHalf;
    weights[i] = unit * static_cast<float>(multipliers[half]) * static_cast<float>(value);
    if (format.minimum) weights[i] += constant * static_cast<float>(minimum_multipliers[half]);
  }
}

void decode_blocks(ElementType type, const std::byte* stored, std::size_t elements,
                   CodedBlock* blocks) {
  const ElementFormat& format = format_of(type);
  static constexpr CodedBlock kEmpty;
  for (std::size_t i = 0; i < elements / CodedBlock::kSize; ++i) blocks[i] = kEmpty;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
  for (std::size_t done = 0; done < elements; done += format.unit_elements) {
    CodedBlock* const unit = blocks + done / CodedBlock::kSize;
    if (format.multipliers == 0) {
      decode_single(format, bytes, *unit);
    } else if (format.codebook > 0) {
      decode_by_codebook(type, bytes, unit);
    } else if (type == ElementType::q2_k) {
      decode_q2_k(bytes, unit);
    } else if (type == ElementType::q3_k) {
      decode_q3_k(bytes, unit);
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
