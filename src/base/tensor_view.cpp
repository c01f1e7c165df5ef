#include "base/tensor_view.h"

#include <cstring>

#include "base/half.h"

namespace paceline {

void read_floats(const TensorView& tensor, std::size_t first, std::size_t count, float* out) {
  const std::byte* source = tensor.data + first * element_bytes(tensor.type);
  if (tensor.type == ElementType::f32) {
    std::memcpy(out, source, count * sizeof(float));
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, source + i * sizeof bits, sizeof bits);
    out[i] = tensor.type == ElementType::f16 ? f16_to_float(bits) : bf16_to_float(bits);
  }
}

}  // namespace paceline
