#include "batch/mistakes.h"

#include <algorithm>
#include <filesystem>

#include "batch/model_files.h"
#include "batch/result_file.h"
#include "batch/resume.h"
#include "options/lora_modules.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

bool is_same_regular_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::error_code error;
  return is_regular_file(one, error) && equivalent(one, other, error);
}

}  // namespace

void check_requests_input(const JobOptions& options, RequestFile& input) {
  check_not_a_workbook(input);
  if (options.table.system || options.table.json_schema || options.table.choices) {
    fail(ErrorKind::invalid_argument,
         "--system, --system-file, --json-schema and --choices are for tables, and need --prompt");
  }
  if (options.input.ends_with(".csv") || options.input.ends_with(".tsv")) {
    fail(ErrorKind::invalid_argument,
         "{} is a table, which needs a --prompt such as 'Classify: {{Column}}'", options.input);
  }
  const Record* first = input.peek();
  if (first != nullptr && read_result_line(first->text)) {
    fail(ErrorKind::invalid_argument, "{} holds results, not requests; are -i and -o swapped?",
         input.stream().name());
  }
}

void check_not_swapped(const JobOptions& options, const Table& table) {
  std::error_code error;
  if (!table.has_answers() || options.output == kStandardStream || options.format == Format::text ||
      !std::filesystem::is_regular_file(options.output, error)) {
    return;
  }
  const std::string heading = first_written_row(options.output, table.writer().is_json());
  if (heading.empty() || heading.find(kFinishColumn) != heading.npos) return;
  // A run that was stopped within its first line leaves a part of it.
  if (!heading.ends_with('\n') && path_exists(options.output + kFingerprintSuffix)) return;
  fail(ErrorKind::invalid_argument,
       "{} holds results and {} does not; are -i and -o swapped? If not, remove {} first",
       options.input, options.output, options.output);
}

void check_not_an_input(const std::string& path, const JobOptions& options, const Stream& input) {
  if (input.is_file_at(path)) {
    fail(ErrorKind::invalid_argument, "{} is both the input and the output", input.name());
  }
  std::vector<std::filesystem::path> read(options.option_files.begin(), options.option_files.end());
  std::vector<std::string> models = options.engine.draft;
  models.push_back(options.model_name);
  for (const NamedAdapter& adapter : read_lora_modules(options.engine.lora_modules)) {
    models.push_back(adapter.path);
  }
  for (const std::string& model : models) {
    std::ranges::copy(model_files(model), std::back_inserter(read));
  }
  for (const std::filesystem::path& file : read) {
    if (is_same_regular_file(file, path)) {
      fail(ErrorKind::invalid_argument, "{} is read by this job, and cannot also be written", path);
    }
  }
}

}  // namespace paceline::batch
