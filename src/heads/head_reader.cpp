#include "heads/head_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "families/readers.h"
#include "support/error.h"

namespace paceline {

void HeadReader::refuse(const std::string& reason) const {
  fail(ErrorKind::bad_model, "{} cannot draft for this model: {}", folder.native(), reason);
}

int HeadReader::size(const char* key, int least, int most) const {
  const std::optional<int> value = fields.integer(key, least, most);
  if (!value) fields.refuse(key, "a whole number");
  return *value;
}

void HeadReader::check_width(int width) const {
  if (width == target.hidden_size) return;
  refuse(fmt::format("it has a width of {}, and the model {}", width, target.hidden_size));
}

// One tokenizer is padded to other sizes by other models, but never by this much.
void HeadReader::check_vocabulary(int vocabulary) const {
  if (std::abs(vocabulary - target.vocabulary) <= target.vocabulary / 100) return;
  refuse(fmt::format("it has a vocabulary of {}, and the model {}", vocabulary, target.vocabulary));
}

Transformer HeadReader::read_layers() const {
  const bool nested = fields.object("transformer_layer_config").has_value();
  Json keys = {{"max_position_embeddings", 2048}};
  keys.update(nested ? file.at("transformer_layer_config") : file);
  const JsonFields own(keys, fields.where());
  const Settings settings(own);
  Transformer layers = families::read_transformer(settings);
  if (own.boolean("use_sliding_window").value_or(true)) families::read_window(settings, layers);
  families::read_layer_types(settings, layers);
  return layers;
}

void HeadReader::read_feature_layers(const JsonFields& holder, const char* key, int offset) const {
  const Json* listed = holder.find(key);
  if (listed == nullptr || !listed->is_array() || listed->empty() ||
      std::ssize(*listed) > kMaxCount) {
    holder.refuse(key, "a list of layers");
  }
  for (const Json& item : *listed) {
    const auto layer = whole_number(item, 0, kMaxCount);
    if (!layer) holder.refuse(key, "a list of layers");
    head.feature_layers.push_back(static_cast<int>(*layer) + offset);
  }
}

void HeadReader::check_feature_layers(int last) const {
  const std::vector<int>& layers = head.feature_layers;
  if (std::ranges::min(layers) >= 0 && std::ranges::max(layers) <= last) return;
  refuse(fmt::format("it reads the layers {}, and the model has {} layers", fmt::join(layers, ", "),
                     target.layer_count()));
}

void HeadReader::add_token(std::int64_t token, int vocabulary) const {
  if (token < 0 || token >= vocabulary)
    refuse(fmt::format("it guesses the token {}, which is outside its vocabulary", token));
  head.tokens.push_back(static_cast<TokenId>(token));
}

void HeadReader::add_every_token(int vocabulary) const {
  for (TokenId token = 0; token < vocabulary; ++token) head.tokens.push_back(token);
}

void HeadReader::read_draft_vocabulary(int vocabulary) const {
  const int logits = fields.integer("draft_vocab_size", 1, kMaxTokens).value_or(vocabulary);
  const auto offsets =
      head.tensors.find_integers("d2t").value_or(std::vector<std::int64_t>(logits));
  for (int logit = 0; logit < std::ssize(offsets); ++logit) {
    add_token(logit + std::clamp<std::int64_t>(offsets[logit], -kMaxTokens, kMaxTokens),
              vocabulary);
  }
  // These serve only training.
  for (const char* name : {"t2d", "verifier_norm.weight", "verifier_lm_head.weight"})
    head.tensors.ignore(name);
}

}  // namespace paceline
