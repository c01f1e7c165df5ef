#include "model/stacks.h"

#include <algorithm>
#include <cstring>

#include "base/coded_block.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr int kCodeBytes = CodedBlock::kSize / 2;

}  // namespace

OddStack::OddStack(const Checkpoint& checkpoint, const TensorSpec& spec, int count)
    : spec_(spec), matrix_{ElementType::mxfp4, spec.shape} {
  const std::int64_t outputs = spec.shape[0];
  const std::int64_t inputs = spec.shape[1];
  if (spec.form == StackForm::joined || spec.form == StackForm::joined_transposed) {
    const std::int64_t width = spec.form == StackForm::joined ? inputs : outputs;
    joined_ = checkpoint.require(spec.name, {std::int64_t{count} * spec.slice.period, width});
    matrix_.type = ElementType::f32;
    return;
  }
  if (spec.form == StackForm::transposed) {
    const TensorView stack = checkpoint.require(spec.name, {count, inputs, outputs});
    if (stack.type == ElementType::fp8)
      fail(ErrorKind::bad_model, "{}: {} is not supported in FP8", checkpoint.name(), spec.name);
    matrix_.type = stack.type;
    values_ = stack.data;
    return;
  }
  const std::int64_t blocks = inputs / CodedBlock::kSize;
  values_ = checkpoint.require_bytes(spec.name + "_blocks", {count, outputs, blocks, kCodeBytes});
  exponents_ = checkpoint.require_bytes(spec.name + "_scales", {count, outputs, blocks});
  if (inputs % CodedBlock::kSize != 0) {
    fail(ErrorKind::bad_model, "{}: {} is in blocks of {}, but the config gives it {} inputs",
         checkpoint.name(), spec.name, CodedBlock::kSize, inputs);
  }
}

std::vector<std::byte> OddStack::copy(int member, bool alternating) const {
  TensorView order = matrix_;
  if (alternating) order.interleaved_rows = static_cast<int>(order.shape[0]);
  std::vector<std::byte> rows(stored_bytes(matrix_.type, matrix_.shape[0] * matrix_.shape[1]));
  if (joined_.data != nullptr) {
    cut_out(member, rows.data());
  } else if (exponents_ == nullptr) {
    transpose(member, order, rows.data());
  } else {
    join_blocks(member, order, rows.data());
  }
  return rows;
}

void OddStack::cut_out(int member, std::byte* rows) const {
  const auto [period, first, count] = spec_.slice;
  const std::size_t width = joined_.shape[1];
  std::vector<float> stored(count * width);
  read_floats(joined_, (member * period + first) * width, stored.size(), stored.data());
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const std::size_t place = spec_.form == StackForm::joined ? i : i % width * count + i / width;
    std::memcpy(rows + place * sizeof(float), &stored[i], sizeof(float));
  }
}

void OddStack::transpose(int member, const TensorView& order, std::byte* rows) const {
  constexpr std::size_t kBand = 32;  // Of the stored rows, so that they stay in cache.
  const std::size_t outputs = matrix_.shape[0];
  const std::size_t inputs = matrix_.shape[1];
  const std::size_t size = element_bytes(matrix_.type);
  const std::byte* const stored = values_ + member * inputs * outputs * size;
  for (std::size_t first = 0; first < inputs; first += kBand) {
    for (std::size_t row = 0; row < outputs; ++row) {
      const std::byte* const column = stored + order.stored_row(row) * size;
      for (std::size_t input = first; input < std::min(first + kBand, inputs); ++input) {
        std::memcpy(rows + (row * inputs + input) * size, column + input * outputs * size, size);
      }
    }
  }
}

/// A stored byte holds two neighbours. In GGUF's blocks it holds weights j and j + 16.
void OddStack::join_blocks(int member, const TensorView& order, std::byte* rows) const {
  constexpr std::byte kLow{0x0f};
  const std::size_t outputs = matrix_.shape[0];
  const std::size_t blocks = matrix_.shape[1] / CodedBlock::kSize;
  for (std::size_t row = 0; row < outputs; ++row) {
    const std::size_t first = (member * outputs + order.stored_row(row)) * blocks;
    for (std::size_t block = first; block < first + blocks; ++block) {
      const std::byte* const codes = values_ + block * kCodeBytes;
      *rows++ = exponents_[block];
      for (int i = 0; i < kCodeBytes / 2; ++i) {
        const std::byte early = codes[i];
        const std::byte late = codes[i + kCodeBytes / 2];
        *rows++ = (early & kLow) | late << 4;
        *rows++ = early >> 4 | (late & ~kLow);
      }
    }
  }
}

}  // namespace paceline
