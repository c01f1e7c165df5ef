#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/fingerprint.h"
#include "batch/held_results.h"
#include "batch/resume.h"
#include "batch/stream.h"

namespace paceline::batch {

inline constexpr const char* kFingerprintSuffix = ".fingerprint";
inline constexpr const char* kHeldSuffix = ".held";

/// A job's output, and the two files beside it from which the job can be resumed. Every change is
/// made in an order that a kill may interrupt anywhere.
class ResultFile {
 public:
  /// Creates a missing output, and changes no file that exists.
  ResultFile(const std::string& path, bool is_for_people);

  OutputStream& stream() { return output_; }
  const OutputStream& stream() const { return output_; }
  /// Whether it is a file that a later run can read back.
  bool is_resumable() const { return is_resumable_; }
  /// Every file that the job may write.
  std::vector<std::string> paths() const;

  /// Reads what an earlier run left beside the output, and returns its fingerprint. There is none
  /// after release 0.1, and none matters if the output has only `heading` and nothing is held.
  std::optional<Fingerprint> read_earlier_run(std::string_view heading, bool keeps_failed);
  /// Empties the output. Returns where its old contents went, if it had any.
  std::optional<std::string> clear();
  /// Cuts the output after the results that stay in place, and holds the good ones after them.
  void keep(const EarlierResults& earlier);
  /// Throws Error if the folder takes no new file. The job can go on without the files beside it.
  void start(const Fingerprint& fingerprint);

  /// Call it for each request in turn, before its result is written.
  void note_request(Digest request);
  /// Keeps a result that cannot be written yet. Does nothing without a `start`.
  void hold(const Outcome& outcome);
  HeldResults& held() { return held_; }
  bool was_there() const { return was_there_; }

 private:
  bool was_there_;
  OutputStream output_;
  std::string path_;  ///< Of the file itself, where the name is a link such as /dev/stdout.
  bool is_resumable_;
  std::optional<OutputStream> fingerprint_;
  HeldResults held_;
};

}  // namespace paceline::batch
