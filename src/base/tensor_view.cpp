#include "base/tensor_view.h"

#include <cstring>

#include "base/coded_block.h"
#include "base/fp8.h"
#include "base/half.h"

namespace paceline {

std::size_t TensorView::stored_row(std::size_t index) const {
  if (interleaved_rows == 0) return index;
  const std::size_t half = interleaved_rows / 2;
  const std::size_t within = index % interleaved_rows;
  return index - within + within % half * 2 + within / half;
}

const std::byte* TensorView::row(std::size_t index) const {
  return data + stored_row(index) * stored_bytes(type, shape.back());
}

void read_floats(const TensorView& tensor, std::size_t first, std::size_t count, float* out) {
  if (tensor.type == ElementType::fp8) return tensor.scales->widen(tensor.data + first, count, out);
  read_floats(tensor.type, tensor.data + stored_bytes(tensor.type, first), count, out);
}

void read_floats(ElementType type, const std::byte* stored, std::size_t count, float* out) {
  if (type == ElementType::f32) {
    std::memcpy(out, stored, count * sizeof(float));
  } else if (is_quantised(type)) {
    const int unit = format_of(type).unit_elements;
    CodedBlock blocks[CodedBlock::kGroup];
    for (std::size_t first = 0; first < count; first += unit) {
      decode_blocks(type, stored + stored_bytes(type, first), unit, blocks);
      for (int i = 0; i < unit; i += CodedBlock::kSize) {
        blocks[i / CodedBlock::kSize].to_floats(type, out + first + i);
      }
    }
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      std::uint16_t bits = 0;
      std::memcpy(&bits, stored + i * sizeof bits, sizeof bits);
      out[i] = type == ElementType::f16 ? f16_to_float(bits) : bf16_to_float(bits);
    }
  }
}

}  // namespace paceline
