// Reads a body as each API's, and checks its parameters. Anything but an
// Error is a finding.

#include <cstdint>
#include <nlohmann/json.hpp>

#include "decode/rules.h"
#include "openai/call.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

void check_call(openai::Endpoint api, std::string_view body) {
  static const TextCodec codec = TextCodec::of_bytes();
  const DecodeSetting setting{codec.vocabulary().size(), 512, 256};
  try {
    const openai::Call call = openai::parse_call(api, openai::parse_body(body));
    for (const Prompt& prompt : call.prompts) {
      make_rules(call.request.params, codec.encode_any(prompt), setting);
    }
    if (call.conversation) make_rules(call.request.params, std::vector<TokenId>{1}, setting);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

}  // namespace
}  // namespace paceline

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using paceline::openai::Endpoint;
  for (const Endpoint api :
       {Endpoint::completions, Endpoint::chat, Endpoint::responses, Endpoint::messages}) {
    paceline::check_call(api, {reinterpret_cast<const char*>(data), size});
  }
  return 0;
}
