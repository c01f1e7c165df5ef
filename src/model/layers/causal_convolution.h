#pragma once

#include "model/forward.h"

namespace paceline {

/// The short convolution that every recurrent mixer has, with the inputs that it remembers.
class CausalConvolution {
 public:
  struct Spec {
    TensorName weights;
    TensorName bias;  ///< Or none.
    int channels = 0;
    int taps = 0;
    bool activated = true;  ///< By SiLU.
  };

  CausalConvolution(const Spec& spec, Declarations& declare);

  /// The input's first columns are the channels.
  void run(Forward& forward, RowsId input, RowsId output) const;

 private:
  int taps_;
  bool activated_;
  VectorId weights_;
  VectorId bias_;
  StateId earlier_inputs_;
};

/// transformers keeps a head's decay as A_log, and GGUF as -exp(A_log), which is what a scan takes.
VectorId declare_decay(Declarations& declare, const std::string& module, int heads);

}  // namespace paceline
