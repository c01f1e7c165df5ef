#pragma once

#include "model/architecture.h"

namespace paceline {

struct ShortConvolutionSpec {
  int taps = 0;
  bool bias = false;
};

/// LFM's mixer: C * convolution(B * x), where one matrix makes all three.
BlockMaker short_convolution(const ShortConvolutionSpec& spec);

}  // namespace paceline
