#include "requests.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "decode/rules.h"
#include "openai/tool_prompt.h"

namespace paceline::python {
namespace {

std::optional<int> remove_count(openai::Json& body, const std::string& name) {
  std::optional<int> count;
  if (const openai::Field field = openai::Field(&body, "")[name]) count = field.as_int();
  body.erase(name);
  return count;
}

openai::ParsedRequest parse(const std::string& text) {
  openai::Json body = openai::parse_body(text);
  const auto logprobs = remove_count(body, "logprobs");
  const auto prompt_logprobs = remove_count(body, "prompt_logprobs");
  openai::ParsedRequest parsed = openai::parse_request(body);
  parsed.request.params.logprobs = logprobs;
  parsed.request.params.prompt_logprobs = prompt_logprobs;
  return parsed;
}

}  // namespace

openai::ParsedRequest read_request(const std::string& body, const Tokenizer& tokenizer) {
  openai::ParsedRequest parsed = parse(body);
  openai::fit_to_model(parsed.request.prompt, parsed.request.params, parsed.shape, tokenizer);
  return parsed;
}

void check_params(const std::string& body) {
  constexpr int kAmple = std::numeric_limits<int>::max() - 1;
  make_rules(parse(body).request.params, {},
             {.vocabulary = kAmple, .context = kAmple, .pool_tokens = kAmple});
}

}  // namespace paceline::python
