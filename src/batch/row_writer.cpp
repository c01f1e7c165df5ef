#include "batch/row_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "batch/exact_json.h"
#include "batch/row_splitter.h"
#include "openai/json.h"

namespace paceline::batch {
namespace {

/// A cell with any usual delimiter is quoted, because a spreadsheet guesses which one a file has.
std::string quoted_cell(std::string_view text) {
  if (text.find_first_of(",;\t\"\r\n") == text.npos) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// Gives a name that is taken a number.
class NameGiver {
 public:
  std::string unused(const std::string& name) {
    int& number = last_numbers_.try_emplace(name, 1).first->second;
    std::string candidate = name;
    while (!used_.insert(candidate).second) candidate = fmt::format("{}_{}", name, ++number);
    return candidate;
  }

 private:
  std::set<std::string> used_;
  /// Or thousands of columns without a name would each try every number from 2.
  std::map<std::string, int> last_numbers_;
};

std::string json_member(const std::string& key, std::string_view value) {
  return fmt::format("{}:{}", openai::print_json(key), value);
}

}  // namespace

RowWriter::RowWriter(std::optional<char> delimiter, std::vector<std::string> columns,
                     std::span<const std::string> added)
    : delimiter_(delimiter), columns_(std::move(columns)) {
  NameGiver names;
  for (std::string& column : columns_) {
    std::string key = names.unused(column);
    if (is_json()) column = std::move(key);  // An object cannot have a name twice.
  }
  // From the end, so that `error` keeps its name beside a schema's property of that name.
  added_.resize(added.size());
  for (std::size_t i = added.size(); i-- > 0;) {
    added_[i] = names.unused(is_json() ? added[i] : disarmed(added[i]));
  }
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
    start +=
        is_json() ? json_member(columns_[i], openai::print_json(cells[i])) : quoted_cell(cells[i]);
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

std::string RowWriter::row_end(std::span<const std::string> values) const {
  std::string end;
  for (std::size_t i = 0; i < added_.size(); ++i) {
    if (i > 0) end += delimiter_.value_or(',');
    end += is_json() ? json_member(added_[i], values[i]) : quoted_cell(sheet_cell(values[i]));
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

std::string disarmed(std::string text) {
  const std::string_view shown = trim_cell(text);
  if (shown.find_first_of("=+-@") != 0) return text;
  const bool is_number = shown.starts_with('-') && shown.size() > 1 &&
                         shown.find_first_not_of("0123456789.", 1) == shown.npos;
  return is_number ? std::move(text) : '\'' + text;
}

std::string sheet_cell(const std::string& json) {
  return json.starts_with('"') ? disarmed(cell_text(json)) : cell_text(json);
}

}  // namespace paceline::batch
