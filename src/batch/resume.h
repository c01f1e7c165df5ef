#pragma once

#include <cstdint>
#include <string>

#include "batch/request_file.h"
#include "batch/table.h"

namespace paceline::batch {

/// The whole lines that an earlier run left in an output file.
struct KeptResults {
  std::int64_t count = 0;
  std::int64_t failed = 0;
  std::uint64_t bytes = 0;  ///< What follows them is a torn line.
};

/// Moves `input` past the requests that the file at `output_path` answers, and changes no file.
/// Throws Error unless its lines are results with the ids of `input`, in order.
KeptResults skip_answered(RequestFile& input, const std::string& output_path);

/// The same for a table, whose output must have its heading and repeat its rows.
KeptResults skip_answered_rows(RequestFile& input, const Table& table,
                               const std::string& output_path);

}  // namespace paceline::batch
