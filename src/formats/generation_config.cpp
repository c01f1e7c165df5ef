#include "formats/generation_config.h"

#include <algorithm>
#include <limits>

#include "formats/gguf/tokens.h"
#include "formats/json_fields.h"
#include "support/files.h"

namespace paceline {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();

/// One id or a list of them. Some old models write -1 for "none".
std::vector<TokenId> token_ids(const JsonFields& fields, const char* key) {
  const Json* value = fields.find(key);
  if (value == nullptr) return {};
  std::vector<TokenId> ids;
  for (const Json& item : value->is_array() ? *value : Json::array({*value})) {
    const auto id = whole_number(item, -1, kMaxInt);
    if (!id) fields.refuse(key, "a token id or a list of them");
    if (*id >= 0) ids.push_back(static_cast<TokenId>(*id));
  }
  return ids;
}

void add_special_tokens(const JsonFields& fields, GenerationConfig& config) {
  for (const TokenId id : token_ids(fields, "eos_token_id")) {
    if (std::ranges::count(config.eos_tokens, id) == 0) config.eos_tokens.push_back(id);
  }
  const std::vector<TokenId> bos = token_ids(fields, "bos_token_id");
  if (!config.bos_token && !bos.empty()) config.bos_token = bos.front();
  const std::vector<TokenId> pad = token_ids(fields, "pad_token_id");
  if (!config.pad_token && !pad.empty()) config.pad_token = pad.front();
}

void read_sampling(const JsonFields& fields, GenerationConfig& config) {
  config.do_sample = fields.boolean("do_sample");
  config.temperature = fields.number("temperature", 0, 1e6);
  config.top_k = fields.integer("top_k", -1, kMaxInt);
  config.top_p = fields.number("top_p", 0, 1);
  config.min_p = fields.number("min_p", 0, 1);
  config.repetition_penalty = fields.number("repetition_penalty", 1e-6, 1e6);
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& model) {
  if (gguf::is_model_file(model)) return gguf::read_generation_config(gguf::File(model));
  GenerationConfig config;
  if (const auto path = model / "generation_config.json"; path_exists(path)) {
    const Json json = read_json_file(path);
    const JsonFields fields(json, path);
    read_sampling(fields, config);
    config.suppressed_tokens = token_ids(fields, "suppress_tokens");
    add_special_tokens(fields, config);
  }
  if (const auto path = model / "config.json"; path_exists(path)) {
    const Json json = read_config_json(path);
    const JsonFields fields(json, path);
    add_special_tokens(fields, config);
    const auto text = fields.object("text_config");
    if (text && config.eos_tokens.empty()) add_special_tokens(*text, config);
  }
  return config;
}

}  // namespace paceline
