#pragma once

#include <string>
#include <vector>

#include "batch/job_options.h"
#include "batch/request_file.h"
#include "batch/table.h"

// The mix-ups of files that would cost a user work. Each function throws Error for its own, and
// changes nothing.

namespace paceline::batch {

/// The input of a job of requests is a table, a workbook or a file of results.
void check_requests_input(const JobOptions& options, RequestFile& input);

/// A table that a job has answered is about to be written over the table that it came from. Asking
/// such a table a further question, into another file, is fine.
void check_not_swapped(const JobOptions& options, const Table& table);

/// The job would write to `path`, which is one of the files that it reads.
void check_not_an_input(const std::string& path, const JobOptions& options, const Stream& input);

}  // namespace paceline::batch
