#include "batch/row_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "batch/row_splitter.h"

namespace paceline::batch {
namespace {

/// A cell with any usual delimiter is quoted, because a spreadsheet guesses which one a file has.
std::string quoted_cell(std::string_view text) {
  if (text.find_first_of(",;\t\"\r\n") == text.npos) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// Quotes do not keep a spreadsheet from running a formula. An apostrophe does.
std::string disarmed(std::string text) {
  const std::string_view shown = trim_cell(text);
  if (shown.find_first_of("=+-@") != 0) return text;
  const bool is_number = shown.starts_with('-') && shown.size() > 1 &&
                         shown.find_first_not_of("0123456789.", 1) == shown.npos;
  return is_number ? std::move(text) : '\'' + text;
}

std::string unused_name(const std::string& name, std::set<std::string>& used) {
  std::string candidate = name;
  for (int number = 2; !used.insert(candidate).second; ++number) {
    candidate = fmt::format("{}_{}", name, number);
  }
  return candidate;
}

std::string json_member(const std::string& key, const openai::Json& value) {
  return openai::print_json(key) + ':' + openai::print_json(value);
}

}  // namespace

RowWriter::RowWriter(std::optional<char> delimiter, std::vector<std::string> columns,
                     std::span<const std::string> added)
    : delimiter_(delimiter), columns_(std::move(columns)) {
  std::set<std::string> used;
  for (std::string& column : columns_) {
    std::string key = unused_name(column, used);
    if (is_json()) column = std::move(key);  // An object cannot have a name twice.
  }
  // From the end, so that `error` keeps its name beside a schema's property of that name.
  added_.resize(added.size());
  for (std::size_t i = added.size(); i-- > 0;) added_[i] = unused_name(added[i], used);
}

std::string RowWriter::heading() const {
  if (is_json()) return {};
  std::string line = row_start(columns_) + row_start(added_);
  line.back() = '\n';
  return line;
}

std::string RowWriter::row_start(std::span<const std::string> cells) const {
  std::string start = is_json() ? "{" : "";
  for (std::size_t i = 0; i < cells.size(); ++i) {
    start += is_json() ? json_member(columns_[i], cells[i]) : quoted_cell(cells[i]);
    start += delimiter_.value_or(',');
  }
  return start;
}

std::string RowWriter::object_start(std::string_view object) {
  std::string start(trim_cell(object.substr(0, object.rfind('}'))));
  std::ranges::replace_if(
      start, [](char c) { return c == '\r' || c == '\n'; }, ' ');
  return start == "{" ? start : start + ',';
}

std::string RowWriter::row_end(const openai::Json& values) const {
  std::string end;
  for (std::size_t i = 0; i < added_.size(); ++i) {
    const openai::Json& value = values[i];
    if (i > 0) end += delimiter_.value_or(',');
    if (is_json()) {
      end += json_member(added_[i], value);
    } else {
      end += quoted_cell(value.is_string() ? disarmed(cell_text(value)) : cell_text(value));
    }
  }
  return end + (is_json() ? "}\n" : "\n");
}

bool RowWriter::may_have_ended(std::string_view line) const {
  return !is_json() || std::ranges::all_of(added_, [&](const std::string& name) {
    return line.find(openai::print_json(name) + ':') != line.npos;
  });
}

bool RowWriter::has_error(std::string_view line) const {
  return !line.ends_with(is_json() ? ":null}\n" : std::string{*delimiter_, '\n'});
}

std::string cell_text(const openai::Json& value) {
  if (value.is_null()) return {};
  return value.is_string() ? value.get<std::string>() : openai::print_json(value);
}

}  // namespace paceline::batch
