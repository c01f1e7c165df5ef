#pragma once

#include "model/architecture.h"

namespace paceline {

struct Mamba2Spec {
  int groups = 0;
  int heads = 0;
  int state_size = 0;
  int head_size = 0;
  int taps = 0;
  bool convolution_bias = true;
  bool bias = false;  ///< Of the two matrices.
};

/// The recurrent mixer Mamba-2 (arXiv 2405.21060): a short convolution, then a selective scan.
BlockMaker mamba2(const Mamba2Spec& spec);

}  // namespace paceline
