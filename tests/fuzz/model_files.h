#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "base/tensor_view.h"
#include "text/encoder.h"

namespace paceline::fuzz {

/// The path of a file in memory that holds these bytes, until the next call.
inline std::string as_file(std::span<const std::uint8_t> bytes) {
  static const int kDescriptor = ::memfd_create("input", 0);
  if (::ftruncate(kDescriptor, 0) != 0 ||
      ::pwrite(kDescriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(kDescriptor);
}

/// A sanitizer sees only reads past the last page of a mapping, so the size is checked as well.
inline void read_all(const TensorView& tensor, std::size_t file_bytes) {
  std::size_t count = 1;
  for (const std::int64_t side : tensor.shape) count *= side;
  if (stored_bytes(tensor.type, count) > file_bytes) std::abort();
  std::vector<float> values(count);
  if (count > 0) read_floats(tensor, 0, count, values.data());
}

inline void encode_and_decode(const Encoder& encoder) {
  const char* const text = " It's 1234 e\u0301\u4E2D\U0001F600 <s>the  fox</s> \r\n<|im_end|>";
  encoder.vocabulary().decode(encoder.encode_framed(text));
  encoder.encode(MarkedText(text, /*from_user=*/true));
}

}  // namespace paceline::fuzz
