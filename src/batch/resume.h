#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "batch/digest.h"
#include "batch/request_file.h"
#include "batch/table.h"

namespace paceline::batch {

/// The whole results that an earlier run left in an output file. A torn one may follow them.
struct EarlierResults {
  struct Later {
    std::uint64_t bytes = 0;
    bool is_retried = false;
  };

  std::vector<Digest> requests;  ///< One for each result.
  std::int64_t failed = 0;       ///< Not counting those that are retried.
  /// The results before the first that is retried stay where they are.
  std::int64_t in_place = 0;
  std::uint64_t bytes_in_place = 0;
  std::vector<Later> later;    ///< The rest.
  std::deque<Record> retries;  ///< Kept, because a pipe cannot be read twice.
};

struct Resumption {
  std::string output_path;
  std::span<const Digest> requests;  ///< As the earlier run read them, as far as that is known.
  bool retries_failed = false;       ///< A failed request may then have been mended in the input.
};

/// Moves `input` past the requests that the output answers, and changes no file. Throws Error
/// unless its lines are the results of those very requests, in order.
EarlierResults skip_answered(RequestFile& input, const Resumption& resumption);

/// The same for a table, whose output must have its heading and repeat its rows.
EarlierResults skip_answered_rows(RequestFile& input, Table& table, const Resumption& resumption);

/// The first row of a table that a job may have written; empty if there is none.
std::string first_written_row(const std::string& path, bool is_json);

}  // namespace paceline::batch
