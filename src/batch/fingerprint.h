#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "batch/digest.h"
#include "batch/job_options.h"

namespace paceline::batch {

/// All that decides a job's answers. It is kept beside the output, so that a resumed run can tell
/// whether it is the same job.
///
/// Its file is one line of JSON, and then a line for each request with that request's digest.
struct Fingerprint {
  std::string model_name;
  std::string model_identity;
  std::map<std::string, std::string> flags;  ///< Those that were given, with their values.
  /// What chat templates take for today, from the job's first run to its last.
  std::string date;
  std::vector<Digest> requests;
};

/// Of a job that has read no request yet. Its date is --template-date, and may be empty.
Fingerprint take_fingerprint(const JobOptions& options);

/// Why `now` is another job than `earlier`, as in "with --seed 1, not --seed 2". A larger limit on
/// the answers' length is no difference; with `retries`, nor is a larger context.
std::optional<std::string> find_difference(const Fingerprint& earlier, const Fingerprint& now,
                                           bool retries);

std::string today_in_utc();

std::string fingerprint_text(const Fingerprint& fingerprint);
/// What one more request adds to that text.
std::string digest_line(Digest request);
/// None if there is no such file. Throws Error for a damaged one.
std::optional<Fingerprint> read_fingerprint(const std::string& path);

}  // namespace paceline::batch
