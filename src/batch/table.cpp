#include "batch/table.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "batch/exact_json.h"
#include "chat/reply.h"
#include "paceline/engine.h"
#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

constexpr const char* kNull = "null";

const std::string& checked_prompt(const std::string& prompt) {
  require_utf8(prompt, "--prompt");
  return prompt;
}

void check_schema(const Constraint& schema) {
  try {
    check_constraint(schema);
  } catch (const Error& error) {
    fail(error.kind(), "--json-schema: {}", error.what());
  }
}

SamplingParams row_params(const TableOptions& options, SamplingParams params) {
  if (!params.max_tokens) params.max_tokens = kTableMaxTokens;
  if (options.json_schema) {
    if (!params.stop.empty() || options.choices) {
      fail(ErrorKind::invalid_argument, "{} cannot be used with --json-schema",
           options.choices ? "--choices" : "--stop");
    }
    parse_json(*options.json_schema, "--json-schema", ErrorKind::invalid_argument);
    params.constraint = {.kind = Constraint::Kind::json_schema,
                         .source = compact_json(*options.json_schema)};
    check_schema(*params.constraint);
  }
  return params;
}

std::string answer_rule(const SamplingParams& params, const std::optional<Labels>& labels) {
  if (labels) return labels->rule();
  if (!params.constraint) return {};
  return "Answer in JSON that follows this schema:\n" + params.constraint->source;
}

/// None means JSON lines.
std::optional<char> output_delimiter(const JobOptions& job, const TableHeader& input) {
  if (job.format == Format::jsonl) return std::nullopt;
  const std::string path = job.format ? "" : job.output;
  std::string extension = std::filesystem::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension == ".csv") return ',';
  if (extension == ".tsv") return '\t';
  if (extension == ".jsonl" || extension == ".ndjson") return std::nullopt;
  if (!extension.empty()) {
    const bool is_typed = extension == ".xlsx" || extension == ".parquet";
    fail(ErrorKind::invalid_argument, "a table is written as .csv, .tsv or .jsonl, not as {}{}",
         path, is_typed ? fmt::format("; for that, {}", kTablesExtraAdvice) : "");
  }
  return input.layout ? std::optional(',') : std::nullopt;
}

/// For JSON objects. Written as CSV, a key needs its column however late it first appears.
std::map<std::string, std::size_t> index_keys(const RequestFile& input, bool writes_json,
                                              TableHeader& header) {
  if (header.layout) return {};
  if (!writes_json && input.stream().is_named_file()) {
    add_all_keys(input.stream().name(), header.columns);
  }
  std::map<std::string, std::size_t> places;
  for (const std::string& key : header.columns) places.emplace(key, places.size());
  return places;
}

bool is_finished_json(const std::string& text, FinishDetail finish) {
  if (!chat::ended_by_itself(finish)) return false;
  try {
    openai::parse_body(text);
    return true;
  } catch (const Error&) {
    return false;  // It nests too deeply to be read back.
  }
}

/// A stray quote that a later one happens to close makes a valid cell of several rows. All that
/// shows it is that every line of the row would be a whole row by itself.
bool may_be_merged(std::span<const std::string> cells, char delimiter, std::size_t width) {
  std::string text;
  for (const std::string& cell : cells) text += with_plain_newlines(cell) + delimiter;
  text.back() = '\n';
  int lines = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    if (line.empty()) continue;
    if (std::cmp_not_equal(std::ranges::count(line, delimiter) + 1, width)) return false;
    ++lines;
  }
  return lines > 1;
}

std::string without_quotes(std::string_view row) {
  std::string bare(row);
  std::erase_if(bare, [](char c) { return c == '"' || c == '\'' || c == '\\'; });
  return bare;
}

}  // namespace

Table::Table(const JobOptions& job, RequestFile& input)
    : params_(row_params(job.table, job.defaults)),
      labels_(job.table.choices ? std::optional(Labels(*job.table.choices, "--choices"))
                                : std::nullopt),
      question_(checked_prompt(*job.table.prompt), job.table.system, answer_rule(params_, labels_)),
      may_think_(job.engine.reasoning_effort && !labels_),
      keys_(params_.constraint ? find_answer_keys(params_.constraint->source) : AnswerKeys()),
      header_(read_header(input, question_.columns())),
      prompt_columns_(find_columns(header_.columns, question_.columns())),
      delimiter_(output_delimiter(job, header_)),
      key_columns_(index_keys(input, !delimiter_, header_)),
      writer_(make_writer()) {}

RowWriter Table::make_writer() const {
  std::vector<std::string> columns = header_.columns;
  if (delimiter_ && !header_.layout) {
    for (std::string& key : columns) key = disarmed(key);
  }
  std::vector<std::string> added = keys_.names;
  if (added.empty()) added.emplace_back("output");
  if (labels_) added.emplace_back("probability");
  added.insert(added.end(), {kFinishColumn, "error"});
  return {delimiter_, std::move(columns), added};
}

std::string Table::heading() const {
  // Excel reads a file as UTF-8 only if it has the mark, and most other programs do not want one.
  const bool has_mark = header_.has_byte_order_mark && !writer_.is_json();
  return std::string(has_mark ? kByteOrderMark : "") + writer_.heading();
}

bool Table::has_answers() const { return std::ranges::count(header_.columns, kFinishColumn) > 0; }

Entry Table::read(const Record& record) const {
  Entry entry{.envelope = {.number = record.number, .line = record.line}};
  try {
    const std::vector<std::string> cells =
        header_.layout ? read_cells(record, entry) : read_object(record, entry.envelope);
    if (std::ranges::all_of(cells, [](const auto& cell) { return trim_cell(cell).empty(); })) {
      entry.warnings.push_back(
          {"every cell that the prompt uses is empty, so the answer says "
           "nothing about this row",
           true});
    }
    Chat chat = question_.ask(cells);
    if (may_think_) chat.template_kwargs_json.clear();
    entry.content = openai::ParsedRequest{.request = {.prompt = std::move(chat), .params = params_},
                                          .shape = {.endpoint = openai::Endpoint::chat}};
  } catch (const Error& error) {
    entry.content = error;
  }
  entry.envelope.digest = digest_of(entry.envelope.row_start);
  return entry;
}

std::vector<std::string> Table::read_cells(const Record& record, Entry& entry) const {
  const std::size_t width = header_.columns.size();
  const std::optional<char> delimiter = header_.layout->delimiter;
  if (record.is_windows_1252) {
    entry.warnings.push_back({"not UTF-8; such rows are read as Windows-1252"});
  }
  if (record.has_stray_quote) {
    entry.warnings.push_back(
        {"a cell starts with a quote but does not end with it; it is read as written", true});
  }
  if (delimiter && may_be_merged(record.cells, *delimiter, width)) {
    entry.warnings.push_back(
        {"a quoted cell takes in lines that look like rows; if they are, "
         "remove the quote that opens it",
         true});
  }

  std::vector<std::string> cells = record.cells;
  while (cells.size() > width && trim_cell(cells.back()).empty()) cells.pop_back();
  const std::size_t count = cells.size();
  for (std::size_t i = width; i < count; ++i) {
    cells[width - 1] += *delimiter + cells[i];  // So that no text is lost.
  }
  cells.resize(width);
  entry.envelope.row_start = writer_.row_start(cells);

  if (!record.problem.empty()) throw Error(ErrorKind::invalid_argument, record.problem);
  if (count > width) {
    fail(ErrorKind::invalid_argument,
         "the row has {} cells but the header has {}; a cell that holds the delimiter needs quotes",
         count, width);
  }
  std::vector<std::string> taken;
  taken.reserve(prompt_columns_.size());
  for (const std::size_t column : prompt_columns_) {
    // Where the header has a space after the delimiter, so has the row, and it is not the cell's.
    const bool is_padded =
        header_.columns[column].starts_with(' ') && cells[column].starts_with(' ');
    taken.push_back(cells[column].substr(is_padded ? 1 : 0));
  }
  return taken;
}

std::vector<std::string> Table::read_object(const Record& record, Envelope& envelope) const {
  std::vector<std::string> cells(writer_.is_json() ? 0 : header_.columns.size());
  envelope.row_start = writer_.row_start(cells);
  const Json object = parse_record(record);
  if (!object.is_object()) openai::Field(&object, "the row").refuse("a JSON object");

  const std::vector<JsonMember> members = json_members(record.text);
  std::vector<std::string> keys;
  const std::span<const std::string> added = writer_.added_columns();
  for (const auto& [key, value] : members) {
    keys.push_back(key);
    if (const auto column = key_columns_.find(key); column != key_columns_.end()) {
      if (!writer_.is_json()) cells[column->second] = sheet_cell(value);
    } else if (!writer_.is_json() || std::ranges::find(added, key) != added.end()) {
      fail(ErrorKind::invalid_argument,
           "the output has no place for the key {}, which the first rows lack",
           quote_for_error(key));
    }
  }
  envelope.row_start =
      writer_.is_json() ? RowWriter::object_start(record.text) : writer_.row_start(cells);

  std::vector<std::string> taken;
  for (const std::size_t key : find_columns(keys, question_.columns())) {
    taken.push_back(cell_text(members[key].value));
  }
  return taken;
}

TableRow Table::answered_row(const Envelope& envelope, const openai::ResponseShape& shape,
                             const Result& result) const {
  const Choice& choice = result.choices.front();
  const std::string answer = chat::read_reply(shape.reply, choice).content;
  TableRow out{.error = result.error};
  std::string& error = out.error;
  std::vector<std::string> values;
  if (!params_.constraint) {
    values = {openai::print_json(answer)};
  } else if (!is_finished_json(answer, choice.finish)) {
    out.is_cut = error.empty();
    if (out.is_cut) {
      error = fmt::format("the JSON was cut short by {}: {}", to_string(choice.finish), answer);
    }
  } else if (const std::string json = compact_json(answer); keys_.names.empty()) {
    values = {json};
  } else if (json.starts_with('{') || json == kNull) {
    values = answer_values(json, out);
  } else {
    error = R"(the answer is no object, which "type": "object" in the schema prevents: )" + json;
  }
  out.line = row(envelope, std::move(values), choice.finish, error);
  return out;
}

std::vector<std::string> Table::answer_values(std::string_view json, TableRow& row) const {
  std::map<std::string, std::string> unplaced;
  for (JsonMember& member : json_members(json)) unplaced[member.key] = std::move(member.value);
  std::vector<std::string> values;
  for (const std::string& name : keys_.names) {
    auto member = unplaced.extract(name);
    values.push_back(member ? std::move(member.mapped()) : kNull);
  }
  if (!unplaced.empty()) {
    row.warnings.push_back({"the answer has further keys, which no column holds", true});
  }
  return values;
}

std::string Table::chosen_row(const Envelope& envelope, const Verdict& verdict) const {
  return row(envelope,
             {openai::print_json(verdict.label), fmt::format("{:.6f}", verdict.probability)},
             FinishDetail::eos, "");
}

std::string Table::refused_row(const Envelope& envelope, std::string_view error) const {
  return row(envelope, {}, FinishDetail::error, error);
}

std::string Table::row(const Envelope& envelope, std::vector<std::string> values,
                       FinishDetail finish, std::string_view error) const {
  values.resize(writer_.added_columns().size() - 2, kNull);
  values.push_back(openai::print_json(to_string(finish)));
  values.push_back(error.empty() ? kNull : openai::print_json(located(envelope, error)));
  return envelope.row_start + writer_.row_end(values);
}

void Table::continue_after(std::string_view first_row) {
  const auto fits = [&] {
    return first_row.ends_with('\n') &&
           (writer_.is_json() ? writer_.may_have_ended(first_row) : is_heading(first_row));
  };
  if (keys_.own == keys_.names.size() || fits()) return;
  const AnswerKeys all = keys_;
  keys_.names.resize(keys_.own);
  writer_ = make_writer();
  if (fits()) return;
  keys_ = all;
  writer_ = make_writer();
}

bool Table::is_heading(std::string_view row) const {
  return without_quotes(row) == without_quotes(heading());
}

bool Table::once_began(std::string_view row, Record record) const {
  if (!header_.layout) {
    try {
      record.text = openai::print_json(parse_record(record));
    } catch (const Error&) {
      return false;
    }
  }
  return without_quotes(row).starts_with(without_quotes(read(record).envelope.row_start));
}

}  // namespace paceline::batch
