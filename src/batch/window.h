#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

namespace paceline::batch {

/// Puts results back in input order. A request takes a place when it is read, and its result fills
/// that place whenever it ends.
///
/// The window is bounded by bytes and not by places, so that behind one slow request thousands of
/// quick ones can run.
class Window {
 public:
  using Place = std::int64_t;

  /// About 100,000 short results.
  static constexpr std::size_t kDefaultBytes = std::size_t{64} << 20;

  explicit Window(std::size_t max_bytes = kDefaultBytes) : max_bytes_(max_bytes) {}

  bool empty() const { return slots_.empty(); }
  bool full() const { return bytes_ >= max_bytes_; }

  Place reserve(std::size_t request_bytes);
  void fill(Place place, std::string result);
  /// Removes the results that have no gap before them, and returns them joined.
  std::string take_ready();
  /// How many results have been taken.
  std::int64_t taken() const { return first_; }

 private:
  struct Slot {
    std::size_t bytes = 0;
    std::optional<std::string> result;
  };

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  Place first_ = 0;
  std::deque<Slot> slots_;
};

}  // namespace paceline::batch
