// Reads a tokenizer.json, and encodes with it. Anything but an Error is a finding.

#include "model_files.h"
#include "text/tokenizer/tokenizer_json.h"

namespace paceline::fuzz {

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  encode_and_decode(Encoder(read_tokenizer_json({reinterpret_cast<const char*>(data), size})));
  return 0;
} catch (const Error&) {
  return 0;
}

}  // namespace paceline::fuzz
