#include "options.h"

#include <nlohmann/json.hpp>

#include "cli/values.h"
#include "openai/field.h"

namespace paceline::python {
namespace {

/// `names` is a JSON array, in the order of the enumerators.
template <class Enum>
void read_enum(const openai::Field& field, std::string_view names, std::optional<Enum>& target) {
  if (!field) return;
  const openai::Json list = openai::parse_body(names);
  const auto found = std::find(list.begin(), list.end(), field.json());
  if (found == list.end()) field.refuse("one of " + std::string(names));
  target = static_cast<Enum>(found - list.begin());
}

std::uint64_t read_size(const openai::Field& size) {
  try {
    return cli::parse_size(size.is_string() ? size.as_string() : openai::print_json(size.json()));
  } catch (const Error& error) {
    throw Error(error.kind(), size.name() + " " + error.what());
  }
}

}  // namespace

EngineOptions parse_options(std::string_view json) {
  const openai::Json object = openai::parse_body(json);
  openai::ObjectReader reader(openai::Field(&object, ""));
  EngineOptions options;
  read_enum(reader.take("weights"), R"(["f32", "bf16", "q8", "q4", "stored"])", options.weights);
  read_enum(reader.take("kv_type"), R"(["f32", "f16", "bf16", "q8"])", options.kv_type);
  reader.read("max_model_len", options.max_model_len);
  if (const auto tokens = reader.take("kv_tokens")) options.kv_tokens = tokens.as_int();
  if (const auto size = reader.take("kv_memory")) options.kv_memory = read_size(size);
  reader.read("max_seqs", options.max_seqs);
  reader.read("max_batch_tokens", options.max_batch_tokens);
  reader.read("prefix_cache", options.prefix_cache);
  reader.read("steps_per_schedule", options.steps_per_schedule);
  if (const auto names = reader.take("draft")) {
    options.draft.resize(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) options.draft[i] = names.at(i).as_string();
  }
  reader.read("draft_tokens", options.draft_tokens);
  reader.read("device", options.device);
  reader.read("threads", options.threads);
  reader.read("isa", options.isa);
  reader.read("chat_template", options.chat_template);
  reader.read("own_thread", options.own_thread);
  return options;
}

}  // namespace paceline::python
