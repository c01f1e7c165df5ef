#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/answer_keys.h"
#include "batch/envelope.h"
#include "batch/job_options.h"
#include "batch/labels.h"
#include "batch/request_file.h"
#include "batch/row_prompt.h"
#include "batch/row_writer.h"
#include "batch/table_header.h"

namespace paceline::batch {

/// So that one row on which the model loops cannot hold up the file.
inline constexpr int kTableMaxTokens = 256;
/// Every table of results has this column.
inline constexpr const char* kFinishColumn = "finish_detail";

/// A finished row.
struct TableRow {
  std::string line;
  std::string error;
  bool is_cut = false;  ///< Its JSON did not end.
  std::vector<Warning> warnings;
};

/// Makes a chat of each row of a table, and a longer row of each answer.
class Table {
 public:
  /// Reads the header of `input`. The output's form follows the job's format, or the output's
  /// extension, or else the input's form. Throws Error for whatever would spoil every row.
  Table(const JobOptions& job, RequestFile& input);

  const RowWriter& writer() const { return writer_; }
  /// What the output starts with.
  std::string heading() const;
  /// Null unless each answer is one of some labels.
  const Labels* labels() const { return labels_ ? &*labels_ : nullptr; }
  /// Whether the input is itself the output of a job.
  bool has_answers() const;

  Entry read(const Record& record) const;
  TableRow answered_row(const Envelope& envelope, const openai::ResponseShape& shape,
                        const Result& result) const;
  std::string chosen_row(const Envelope& envelope, const Verdict& verdict) const;
  std::string refused_row(const Envelope& envelope, std::string_view error) const;

  // Release 0.1 dropped stray quotes, rounded long numbers, left some formulas live and gave some
  // of a schema's keys no column. These three let its outputs resume all the same.

  /// Takes on that release's columns, if an output that starts with `first_row` has them.
  void continue_after(std::string_view first_row);
  bool is_heading(std::string_view row) const;
  /// Whether `row` starts as that release would have started the row for `record`.
  bool once_began(std::string_view row, Record record) const;

 private:
  RowWriter make_writer() const;
  /// Each sets the start of the output row, and returns the cells that the prompt takes.
  std::vector<std::string> read_cells(const Record& record, Entry& entry) const;
  std::vector<std::string> read_object(const Record& record, Envelope& envelope) const;
  /// One for each of the schema's keys, from an answer that is an object.
  std::vector<std::string> answer_values(std::string_view json, TableRow& row) const;
  /// `values` are JSON, for the first of the answer's columns.
  std::string row(const Envelope& envelope, std::vector<std::string> values, FinishDetail finish,
                  std::string_view error) const;

  SamplingParams params_;
  std::optional<Labels> labels_;
  RowQuestion question_;
  bool may_think_;
  AnswerKeys keys_;
  TableHeader header_;
  std::vector<std::size_t> prompt_columns_;
  std::optional<char> delimiter_;                   ///< Of the output. None for JSON lines.
  std::map<std::string, std::size_t> key_columns_;  ///< For JSON objects: where each key goes.
  RowWriter writer_;
};

}  // namespace paceline::batch
