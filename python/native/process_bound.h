#pragma once

#include <unistd.h>

#include <memory>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace paceline::python {

/// Owns something that only the process that made it may use. A forked child has none of its
/// threads, and may have its locks held for ever, so there even the destructor must not run.
template <class T>
class ProcessBound {
 public:
  explicit ProcessBound(std::unique_ptr<T> value) : value_(std::move(value)) {}
  ProcessBound(ProcessBound&&) noexcept = default;
  ProcessBound& operator=(ProcessBound&&) = delete;
  ~ProcessBound() {
    if (is_inherited()) std::ignore = value_.release();
  }

  bool is_inherited() const { return ::getpid() != owner_; }

  T& get() const {
    if (is_inherited()) {
      throw std::runtime_error("an engine does not survive fork: make a new one in the child");
    }
    return *value_;
  }

 private:
  std::unique_ptr<T> value_;
  pid_t owner_ = ::getpid();
};

}  // namespace paceline::python
