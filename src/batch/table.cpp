#include "batch/table.h"

#include <algorithm>
#include <filesystem>

#include "openai/reply.h"
#include "paceline/engine.h"
#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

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
    if (!params.stop.empty())
      fail(ErrorKind::invalid_argument, "--stop cannot be used with --json-schema");
    const Json schema =
        parse_json(*options.json_schema, "--json-schema", ErrorKind::invalid_argument);
    params.constraint = {.kind = Constraint::Kind::json_schema,
                         .source = openai::print_json(schema)};
    check_schema(*params.constraint);
  }
  return params;
}

std::vector<std::string> top_level_properties(const SamplingParams& params) {
  if (!params.constraint) return {};
  const Json root = openai::parse_body(params.constraint->source);
  openai::Field schema(&root, "");
  if (!schema.is_object()) return {};
  // Pydantic and Zod write a recursive or named model as a reference to its definition.
  if (const openai::Field target = schema["$ref"]; target.is_string()) {
    for (const auto& step : std::filesystem::path(target.as_string())) {
      if (step != "#" && schema.is_object()) schema = schema[step.string()];
    }
  }
  if (!schema.is_object() || !schema["properties"].is_object()) return {};
  std::vector<std::string> names;
  for (const auto& property : schema["properties"].members()) names.push_back(property.first);
  return names;
}

/// None means JSON lines.
std::optional<char> output_delimiter(const std::string& path, const TableHeader& input) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension == ".csv") return ',';
  if (extension == ".tsv") return '\t';
  if (extension == ".jsonl" || extension == ".ndjson") return std::nullopt;
  if (!extension.empty()) {
    fail(ErrorKind::invalid_argument, "a table is written as .csv, .tsv or .jsonl, not as {}",
         path);
  }
  return input.layout ? std::optional(',') : std::nullopt;
}

std::optional<Json> finished_json(const std::string& text, FinishDetail finish) {
  if (openai::finish_reason(finish) != "stop") return std::nullopt;
  try {
    return openai::parse_body(text);
  } catch (const Error&) {
    return std::nullopt;  // It nests too deeply to be read back.
  }
}

}  // namespace

Table::Table(const TableOptions& options, const SamplingParams& defaults, RequestFile& input,
             const std::string& output_path, bool forces_json)
    : prompt_(checked_prompt(*options.prompt)),
      system_(options.system ? std::optional(with_plain_newlines(trim_cell(*options.system)))
                             : std::nullopt),
      params_(row_params(options, defaults)),
      properties_(top_level_properties(params_)),
      header_(read_header(input, prompt_.columns())),
      prompt_columns_(find_columns(header_.columns, prompt_.columns())),
      writer_(make_writer(input, output_path, forces_json)) {}

RowWriter Table::make_writer(const RequestFile& input, const std::string& output_path,
                             bool forces_json) {
  const std::optional<char> delimiter =
      forces_json ? std::nullopt : output_delimiter(output_path, header_);
  if (delimiter && !header_.layout && input.stream().is_named_file()) {
    add_all_keys(input.stream().name(), header_.columns);
  }
  std::vector<std::string> added = properties_;
  if (added.empty()) added.emplace_back("output");
  added.insert(added.end(), {"finish_detail", "error"});
  return {delimiter, header_.columns, added};
}

std::string Table::heading() const {
  // Excel reads a file as UTF-8 only if it has the mark, and most other programs do not want one.
  const bool has_mark = header_.has_byte_order_mark && !writer_.is_json();
  return std::string(has_mark ? kByteOrderMark : "") + writer_.heading();
}

Entry Table::read(const Record& record) const {
  Entry entry{.envelope = {.number = record.number, .line = record.line}};
  try {
    std::string question = prompt_.fill(header_.layout ? read_cells(record, entry.envelope)
                                                       : read_object(record, entry.envelope));
    // A model that thinks first would spend all of a row's tokens on it.
    Chat chat{.template_kwargs_json = R"({"enable_thinking":false})"};
    if (system_) chat.messages.push_back({"system", *system_});
    chat.messages.push_back({"user", std::move(question)});
    if (params_.constraint) {
      // In the first message, since not every template has a system role; and before the row's own
      // text, so that all rows share it in the prefix cache.
      const std::string rule =
          "Answer in JSON that follows this schema:\n" + params_.constraint->source;
      std::string& first = chat.messages.front().content;
      first = system_ ? first + "\n\n" + rule : rule + "\n\n" + first;
    }
    entry.content = openai::ParsedRequest{.request = {.prompt = std::move(chat), .params = params_},
                                          .shape = {.endpoint = openai::Endpoint::chat}};
  } catch (const Error& error) {
    entry.content = error;
  }
  return entry;
}

std::vector<std::string> Table::read_cells(const Record& record, Envelope& envelope) const {
  const std::size_t width = header_.columns.size();
  std::vector<std::string> cells = record.cells;
  while (cells.size() > width && trim_cell(cells.back()).empty()) cells.pop_back();
  const std::size_t count = cells.size();
  for (std::size_t i = width; i < count; ++i) {
    cells[width - 1] += *header_.layout->delimiter + cells[i];  // So that no text is lost.
  }
  cells.resize(width);
  envelope.row_start = writer_.row_start(cells);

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

  std::vector<std::string> keys;
  std::vector<std::string> texts;
  const std::span<const std::string> added = writer_.added_columns();
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    keys.push_back(key);
    texts.push_back(cell_text(value));
    const auto column = std::ranges::find(header_.columns, key);
    if (column != header_.columns.end()) {
      if (!writer_.is_json()) cells[column - header_.columns.begin()] = texts.back();
    } else if (!writer_.is_json() || std::ranges::find(added, key) != added.end()) {
      fail(ErrorKind::invalid_argument,
           "the output has no place for the key {}, which the first rows lack",
           quote_for_error(key));
    }
  }
  envelope.row_start =
      writer_.is_json() ? RowWriter::object_start(record.text) : writer_.row_start(cells);

  std::vector<std::string> taken;
  for (const std::size_t key : find_columns(keys, prompt_.columns())) taken.push_back(texts[key]);
  return taken;
}

TableRow Table::answered_row(const Envelope& envelope, const openai::ResponseShape& shape,
                             const Result& result) const {
  const Choice& choice = result.choices.front();
  TableRow out{.error = result.error};
  Json answer;
  if (!params_.constraint) {
    answer = openai::read_reply(shape.reply, choice).content;
  } else if (std::optional<Json> json = finished_json(choice.text, choice.finish)) {
    answer = std::move(*json);
  } else if (out.error.empty()) {
    out.is_cut = true;
    out.error =
        fmt::format("the JSON was cut short by {}: {}", to_string(choice.finish), choice.text);
  }
  out.line = row(envelope, answer, choice.finish, out.error);
  return out;
}

std::string Table::refused_row(const Envelope& envelope, std::string_view error) const {
  return row(envelope, nullptr, std::nullopt, error);
}

std::string Table::row(const Envelope& envelope, const Json& answer,
                       std::optional<FinishDetail> finish, std::string_view error) const {
  Json values = Json::array();
  if (properties_.empty()) values.push_back(answer);
  for (const std::string& name : properties_) {
    values.push_back(answer.contains(name) ? answer[name] : Json());
  }
  values.push_back(to_string(finish.value_or(FinishDetail::error)));
  values.push_back(error.empty() ? Json() : Json(located(envelope, error)));
  return envelope.row_start + writer_.row_end(values);
}

}  // namespace paceline::batch
