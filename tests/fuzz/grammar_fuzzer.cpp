// Compiles the input as a structural tag if it names one, as a schema if it starts with a brace,
// and else as a regex; then writes random output. Anything but an Error is a finding, and so are a
// dead end and a schema's output that is not JSON.

#include <cstdint>

#include "grammar/spelling.h"
#include "support/json_file.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using Kind = paceline::Constraint::Kind;
  const std::string source(reinterpret_cast<const char*>(data), size);
  const Kind kind = source.find("structural_tag") != std::string::npos ? Kind::structural_tag
                    : source.starts_with('{')                          ? Kind::json_schema
                                                                       : Kind::regex;
  std::optional<std::string> output;
  try {
    const auto grammar = paceline::test::byte_compiler().compile({kind, source});
    output = paceline::test::random_output(*grammar, size, 100);
  } catch (const paceline::Error&) {
    return 0;
  }
  if (output && kind == Kind::json_schema) paceline::parse_json(*output, "output");
  return 0;
}
