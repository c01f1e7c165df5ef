#pragma once

namespace paceline {

// For a model's description in any file. They are far beyond any published model, and small enough
// that a matrix's side fits an int.
inline constexpr int kMaxWidth = 1 << 20;
inline constexpr int kMaxTokens = 1 << 24;
inline constexpr int kMaxCount = 1 << 12;

// For its scales, and the factors of RoPE.
inline constexpr double kLeastFactor = 1e-6;
inline constexpr double kMostFactor = 1e6;

}  // namespace paceline
