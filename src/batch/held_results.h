#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "batch/digest.h"
#include "batch/stream.h"

namespace paceline::batch {

/// A request's result, as the output will have it.
struct Outcome {
  std::int64_t number = 0;  ///< Of the request, from 1.
  Digest request = 0;
  bool failed = false;
  std::string text;
};

/// Results that must wait for their turn in the output, kept in a file so that no kill loses them.
///
/// The file has a line of JSON for each, and exists only while some result waits. Memory holds only
/// where the lines are.
class HeldResults {
 public:
  /// The file will have the permissions of `output`.
  HeldResults(std::string path, const Stream& output) : path_(std::move(path)), output_(output) {}

  /// Finds what an earlier run left, and changes nothing.
  void load(bool keeps_failed);
  std::int64_t count() const { return std::ssize(places_); }
  std::int64_t count_after(std::int64_t number) const {
    return std::distance(places_.upper_bound(number), places_.end());
  }
  std::optional<Outcome> find(std::int64_t number) const;

  void add(const Outcome& outcome);
  /// Returns once what was added is on the disk itself.
  void sync();
  /// Forgets the results up to `number`, which the output now has.
  void release(std::int64_t number);

 private:
  struct Place {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  void note(std::int64_t number, Place place);
  void compact();

  std::string path_;
  const Stream& output_;
  std::optional<OutputStream> file_;
  std::map<std::int64_t, Place> places_;
  std::uint64_t file_bytes_ = 0;  ///< Of whole lines.
  std::uint64_t held_bytes_ = 0;  ///< Of those lines that still wait.
};

}  // namespace paceline::batch
