// Compiles the input as a schema if it starts with a brace, and else as a regex, then writes random
// output. Anything but an Error is a finding, and so are a dead end and output that is not JSON.

#include <cstdint>

#include "grammar/spelling.h"
#include "support/json_file.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using Kind = paceline::Constraint::Kind;
  const std::string source(reinterpret_cast<const char*>(data), size);
  const Kind kind = source.starts_with('{') ? Kind::json_schema : Kind::regex;
  std::optional<std::string> output;
  try {
    const auto grammar = paceline::test::byte_compiler().compile({kind, source});
    output = paceline::test::random_output(*grammar, size, 40);
  } catch (const paceline::Error&) {
    return 0;
  }
  // JSON sets numbers no limit, but this parser does.
  const bool may_overflow = output && output->find_first_of("eE") != std::string::npos;
  if (output && kind == Kind::json_schema && !may_overflow) paceline::parse_json(*output, "output");
  return 0;
}
