#pragma once

#include <cstddef>
#include <ctime>
#include <memory>
#include <vector>

#include "text/jinja/value.h"

namespace paceline::jinja {

/// A step is one node evaluated, one item visited, or 64 bytes of text read or made.
inline constexpr std::size_t kMaxSteps = 20'000'000;

/// Counts one level of recursion while it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit, std::string_view what) : depth_(depth) {
    if (depth == limit) reject("{} nested more than {} levels deep", what, limit);
    ++depth_;
  }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  int& depth_;
};

/// What one rendering has used, and what it owns.
class Context {
 public:
  explicit Context(std::time_t now) : now_(now) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  std::time_t now() const { return now_; }

  void spend(std::size_t steps);
  /// The price of a string, or of a container without its contents.
  void spend_on(const Value& value);
  void spend_on(const MarkedText& text);

  /// A namespace may come to hold itself, so each is emptied when the rendering ends.
  Value new_namespace();

 private:
  class Namespace;

  std::time_t now_;
  std::size_t steps_ = 0;
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace paceline::jinja
