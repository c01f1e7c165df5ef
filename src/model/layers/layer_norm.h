#pragma once

#include <string>

#include "model/declarations.h"

namespace paceline {

struct LayerNormSpec {
  std::string name;  ///< What comes before ".weight". If it is empty, there is no norm.
  bool biased = true;
};

/// A norm that also takes away the mean, as encoders have it.
class LayerNorm {
 public:
  LayerNorm() = default;
  LayerNorm(const LayerNormSpec& spec, Declarations& declare);

  explicit operator bool() const { return static_cast<bool>(weights_); }
  /// If there is no norm, it does nothing.
  void apply(const Forward& forward, const Rows& input, Rows& output, int rows) const;

 private:
  VectorId weights_;
  VectorId bias_;
};

/// Where an encoder's block has one: on its input, or on the residual once it has added to that.
struct BlockNormsSpec {
  LayerNormSpec before;
  LayerNormSpec after;
};

/// Forward's two products, with those norms around them.
class BlockNorms {
 public:
  BlockNorms(const BlockNormsSpec& spec, Declarations& declare);

  void project_input(Forward& forward, const Linear& linear, RowsId output,
                     Gate gate = Gate::silu) const;
  void project_output(Forward& forward, const OutputLinear& output) const;

 private:
  LayerNorm before_;
  LayerNorm after_;
  RowsId normed_;
};

}  // namespace paceline
