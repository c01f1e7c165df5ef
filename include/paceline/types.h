#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace paceline {

using TokenId = std::int32_t;

/// The precision that a model's matrices run at.
enum class WeightType {
  f32,
  bf16,
  q8,
  q4,
  stored,  ///< Each tensor as its file has it: the default for a GGUF.
};

/// The precision that keys and values are cached at.
enum class KvType { f32, f16, bf16, q8 };

/// How hard a model should think before it answers.
enum class ReasoningEffort { none, low, medium, high, xhigh };

/// What a request may ask of a model.
enum class Task {
  generate,
  embed,  ///< A vector for a text.
  score,  ///< How well a document answers a query.
};

enum class ErrorKind {
  invalid_argument,         ///< An option or a request field is wrong.
  context_length_exceeded,  ///< The prompt does not fit the context or the KV pool.
  bad_model,                ///< A model's file is missing, damaged or unsupported.
  io,                       ///< The disk or the network failed.
  device,                   ///< The back end is absent, out of memory or broken.
};

/// What Paceline throws. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace paceline
