#pragma once

namespace paceline {

// For a model's description in any file. They are far beyond any published model, and small enough
// that a matrix's side fits an int.
inline constexpr int kMaxWidth = 1 << 20;
inline constexpr int kMaxTokens = 1 << 24;
inline constexpr int kMaxCount = 1 << 12;

}  // namespace paceline
