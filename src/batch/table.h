#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/envelope.h"
#include "batch/request_file.h"
#include "batch/row_prompt.h"
#include "batch/row_writer.h"
#include "batch/table_header.h"

namespace paceline::batch {

/// So that one row on which the model loops cannot hold up the file.
inline constexpr int kTableMaxTokens = 256;

struct TableOptions {
  std::optional<std::string> prompt;  ///< With it, a job's input is a table.
  std::optional<std::string> system;
  std::optional<std::string> json_schema;
};

/// A finished row.
struct TableRow {
  std::string line;
  std::string error;
  bool is_cut = false;  ///< Its JSON did not end.
};

/// Makes a chat of each row of a table, and a longer row of each answer.
class Table {
 public:
  /// Reads the header of `input`. The output's form follows the extension of `output_path`, or
  /// else the input's. Throws Error for whatever would spoil every row.
  Table(const TableOptions& options, const SamplingParams& defaults, RequestFile& input,
        const std::string& output_path, bool forces_json);

  const RowWriter& writer() const { return writer_; }
  /// What the output starts with.
  std::string heading() const;

  Entry read(const Record& record) const;
  TableRow answered_row(const Envelope& envelope, const openai::ResponseShape& shape,
                        const Result& result) const;
  std::string refused_row(const Envelope& envelope, std::string_view error) const;

 private:
  RowWriter make_writer(const RequestFile& input, const std::string& output_path, bool forces_json);
  /// Each sets the start of the output row, and returns the cells that the prompt takes.
  std::vector<std::string> read_cells(const Record& record, Envelope& envelope) const;
  std::vector<std::string> read_object(const Record& record, Envelope& envelope) const;
  std::string row(const Envelope& envelope, const openai::Json& answer,
                  std::optional<FinishDetail> finish, std::string_view error) const;

  RowPrompt prompt_;
  std::optional<std::string> system_;
  SamplingParams params_;
  std::vector<std::string> properties_;  ///< Of the schema. Without any, the column is `output`.
  TableHeader header_;
  std::vector<std::size_t> prompt_columns_;
  RowWriter writer_;
};

}  // namespace paceline::batch
