// Reads a safetensors file and its tensors. Anything but an Error is a finding.

#include "formats/safetensors.h"
#include "model_files.h"

namespace paceline::fuzz {

/// JSON is taken as a header, and given its length and some data. Other input is a whole file.
// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::uint64_t length = size;
  std::vector<std::uint8_t> bytes(sizeof length + size + 64);
  std::copy_n(reinterpret_cast<const std::uint8_t*>(&length), sizeof length, bytes.begin());
  std::copy_n(data, size, bytes.begin() + sizeof length);
  if (size > 0 && data[0] != '{') bytes.assign(data, data + size);
  const SafetensorsFile file(as_file(bytes));
  for (const char* name : {"a", "b", "c"}) {
    if (const auto tensor = file.find(name)) read_all(*tensor, bytes.size());
  }
  return 0;
} catch (const Error&) {
  return 0;
}

}  // namespace paceline::fuzz
