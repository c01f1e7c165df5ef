#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/layers/layer_norm.h"

// What a model that gives a vector for a text has around its layers, as data.

namespace paceline {

// Such a model takes tokens with these bits added, which lie above every id.
inline constexpr TokenId kSecondTextMark = 1 << 28;  ///< It has the token type of a second text.
inline constexpr TokenId kUnpooledMark = 1 << 29;    ///< It is seen, but left out of the vector.

/// A token's first state is norm(word + type + position). Only the word is always there.
struct TokenTables {
  TableId words;
  TableId types;
  TableId positions;
  /// RoBERTa's. This token takes no position but its own id, and the others count on from there.
  std::optional<TokenId> padding;
  LayerNorm norm;
};

/// How the tokens' last states become one.
enum class PoolingMode { first, last, mean, max };

/// One step from there to the result: norm(activation(linear(x))).
struct PoolingStage {
  enum class Activation { none, tanh, silu, gelu };

  Linear linear;
  int outputs = 0;
  Activation activation = Activation::none;
  LayerNorm norm;
};

/// What is done to a text before it is tokenized.
struct PoolingPrompts {
  std::map<std::string, std::string> by_name = {{"document", ""}, {"query", ""}};
  std::string usual;
  bool are_pooled = true;
  bool lowers_case = false;  ///< Of the text too.
};

struct PoolingSpec {
  bool both_ways = false;  ///< If not, the layers are causal, and the mode is `last`.
  TokenTables tables;
  LayerNorm final_norm;  ///< An encoder's, in place of the architecture's.
  PoolingMode mode = PoolingMode::mean;
  std::vector<PoolingStage> stages;

  // The rest is for the engine.
  Task task = Task::embed;
  int width = 0;  ///< Of the result.
  bool normalizes = false;
  bool has_sigmoid = true;  ///< On a score.
  PoolingPrompts prompts;
};

/// Makes an architecture one that pools: its embedding stays in its file, and it loses its head.
PoolingSpec& start_pooling(Architecture& architecture, const std::string& words);
/// Adds a stage whose tensors are NAME.weight and NAME.bias.
PoolingStage& add_stage(Architecture& architecture, const std::string& name, int outputs,
                        bool biased, PoolingStage::Activation activation);
TableId add_table(Architecture& architecture, const std::string& name, int rows);

}  // namespace paceline
