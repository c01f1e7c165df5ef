#include "requests.h"

#include <nlohmann/json.hpp>

#include "openai/option_fields.h"
#include "openai/pooling.h"
#include "options/checks.h"

namespace paceline::python {
namespace {

openai::ParsedRequest parse(const std::string& text) {
  openai::Json body = openai::parse_body(text);
  if (const auto task = openai::pooling_task_of(openai::Field(&body, ""))) {
    return {.request = openai::parse_pooling_call(*task, body).request(0)};
  }
  // Python gives every option by its own name, even one that OpenAI's API spells otherwise.
  std::vector<std::pair<OptionMember<SamplingParams>, OptionValue>> held_back;
  for (const auto& [member, spec] : sampling_table()) {
    if (spec.has_field) continue;
    const std::string name(spec.name);
    if (const openai::Field field = openai::Field(&body, "")[name])
      held_back.emplace_back(member, openai::read_option(spec, field));
    body.erase(name);
  }
  openai::ParsedRequest parsed = openai::parse_request(body);
  if (const openai::Field adapter = openai::Field(&body, "")["model"])
    parsed.request.lora = adapter.as_string();
  for (auto& [member, value] : held_back) member.set(parsed.request.params, std::move(value));
  return parsed;
}

}  // namespace

openai::ParsedRequest read_request(const std::string& body, const chat::Dialect& dialect) {
  openai::ParsedRequest parsed = parse(body);
  if (!parsed.request.pooling) openai::fit_to_model(parsed, dialect);
  return parsed;
}

std::vector<TokenId> encode_request(const std::string& body, const Tokenizer& tokenizer) {
  openai::ParsedRequest parsed = parse(body);
  if (parsed.conversation) openai::fit_to_model(parsed, chat::Dialect(tokenizer));
  return tokenizer.encode_prompt(parsed.request.prompt);
}

void check_params(const std::string& body) { check_sampling_params(parse(body).request.params); }

}  // namespace paceline::python
