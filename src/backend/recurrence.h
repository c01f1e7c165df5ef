#pragma once

#include <vector>

// The operands of the operations that carry a state from token to token.
//
// Each takes a sequence's rows one at a time, whether they are a prompt, a new token or guesses, so
// no cut between passes changes a bit. Known rows advance the state, which starts as zeros. A guess
// goes on from its parent, and leaves the state as it is.

namespace paceline {

class Rows;
class StateStore;
class Vector;

/// One matrix of floats within a state.
struct StatePart {
  int rows = 0;
  int width = 0;
};

struct StateShape {
  std::vector<StatePart> parts;
  int blocks = 0;
};

/// Where one operation's part of each sequence's state is.
struct StatePlace {
  StateStore* store = nullptr;
  int part = 0;
  int group = 0;
};

inline constexpr int kMaxTaps = 8;
inline constexpr int kMaxStateSide = 256;

/// output = silu(a causal convolution of each channel on its own, plus a bias). The state has a row
/// for each of the inputs before, so one fewer than there are taps.
struct Convolution {
  const Rows* input = nullptr;      ///< Its first columns are the channels.
  const Vector* weights = nullptr;  ///< Tap by tap, from the oldest input's on.
  int taps = 0;
  StatePlace state;
  Rows* output = nullptr;
  const Vector* bias = nullptr;  ///< Or none.
  bool activated = true;         ///< If not, there is no silu.
};

/// Gated DeltaNet's recurrence. Each value head has a state S of key_size rows by value_size. With
/// its query q and key k scaled to length 1, a token does
///
///     S *= exp(decay * softplus(a + bias))
///     S += k (sigmoid(b) * (v - S'k))'
///     output = norm(S'q / sqrt(key_size)) * silu(gate)
struct DeltaRule {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  /// Whether value heads take the key heads in turn. If not, neighbours share one.
  bool keys_in_turn = false;

  const Rows* heads = nullptr;  ///< Of the queries, then the keys, then the values.
  const Rows* rates = nullptr;  ///< Each value head's b, then each one's a.
  const Vector* decay = nullptr;
  const Vector* bias = nullptr;
  StatePlace state;

  Rows* output = nullptr;  ///< With none, only the state advances, and the rest is not needed.
  const Rows* gates = nullptr;
  int first_gate = 0;  ///< The column at which they start.
  const Vector* norm = nullptr;
  float norm_epsilon = 0;
};

/// Mamba-2's recurrence. Each head has a state S of state_size rows by head_size, and the heads of
/// a group share B and C. With step = softplus(dt + bias), a token does
///
///     S = exp(decay * step) * S + B (step * x)'
///     output = (S'C + skip * x) * silu(gate)
struct SelectiveScan {
  int groups = 0;
  int heads = 0;
  int state_size = 0;
  int head_size = 0;

  const Rows* inputs = nullptr;     ///< Each head's x, then each group's B, then each one's C.
  const Rows* projected = nullptr;  ///< Each head's dt, and then the gates.
  int first_step = 0;               ///< The column at which those start.
  const Vector* decay = nullptr;
  const Vector* bias = nullptr;
  const Vector* skip = nullptr;
  StatePlace state;
  Rows* output = nullptr;  ///< With none, only the state advances, and the gates are not needed.
};

}  // namespace paceline
