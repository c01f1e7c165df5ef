#pragma once

// Elementary functions built from IEEE's basic operations alone. The C library's may differ in the
// last bit from one version or processor to the next; these are the same everywhere.

namespace paceline {

/// 0 below -700, and infinity above 700.
double portable_exp(double x);

inline double portable_sigmoid(double x) { return 1 / (1 + portable_exp(-x)); }

/// For a positive, normal `x`.
double portable_log(double x);

struct SineCosine {
  double sine;
  double cosine;
};

/// For an angle of up to 10^8 radians either way.
SineCosine portable_sincos(double angle);

}  // namespace paceline
