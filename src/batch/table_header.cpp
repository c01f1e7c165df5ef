#include "batch/table_header.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

/// The header is among this many rows that are not empty.
constexpr std::size_t kMaxHeadRows = 30;
constexpr std::size_t kMaxListedColumns = 50;

std::string folded_name(std::string_view name) {
  const std::string normal = to_normal_form(trim_cell(name), NormalForm::nfkc);
  std::string folded;
  for (std::size_t at = 0; at < normal.size();) {
    const auto [code, size] = character_at(normal, at);
    append_lower(is_white_space(code) ? U' ' : code, folded);
    at += size;
  }
  return folded;
}

std::vector<std::size_t> columns_named(std::span<const std::string> columns,
                                       const std::string& name) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i] == name) found.push_back(i);
  }
  if (!found.empty()) return found;
  const std::string folded = folded_name(name);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (folded_name(columns[i]) == folded) found.push_back(i);
  }
  return found;
}

std::string list_columns(std::span<const std::string> columns) {
  std::string list;
  for (const std::string& column : columns.first(std::min(columns.size(), kMaxListedColumns))) {
    list += (list.empty() ? "" : ", ") + quote_for_error(column);
  }
  return columns.size() > kMaxListedColumns ? list + " and more" : list;
}

/// The first records of `head`, as far as they are whole.
template <class Splitter>
std::vector<Record> head_records(Splitter splitter, std::string_view head, bool is_all) {
  splitter.feed(head);
  if (is_all) splitter.finish();
  std::vector<Record> records;
  while (records.size() < kMaxHeadRows) {
    std::optional<Record> record = splitter.next();
    if (!record) break;
    records.push_back(std::move(*record));
  }
  return records;
}

/// The best header that the text so far offers.
struct HeaderGuess {
  TableHeader header;
  std::ptrdiff_t columns_found = -1;
  bool heads_rows = false;  ///< It has several names, and the next row has as many cells.
  std::size_t rows_seen = 0;
};

void guess_delimited(char delimiter, std::string_view head, bool is_all,
                     std::span<const std::string> wanted, HeaderGuess& best) {
  const std::vector<Record> rows = head_records(RowSplitter({delimiter}), head, is_all);
  best.rows_seen = std::max(best.rows_seen, rows.size());
  std::ptrdiff_t widest = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::vector<std::string>& cells = rows[i].cells;
    // Only a narrower row passes for a title, so that data is never taken for the header.
    const auto width = std::ranges::count_if(cells, [](auto& c) { return !trim_cell(c).empty(); });
    if (width <= widest) continue;
    widest = width;
    const auto found = std::ranges::count_if(
        wanted, [&](const std::string& name) { return !columns_named(cells, name).empty(); });
    const bool heads_rows =
        width > 1 && (i + 1 == rows.size() || rows[i + 1].cells.size() == cells.size());
    const std::int64_t best_line = best.header.layout ? best.header.layout->header_line : 0;
    if (std::tuple(found, heads_rows, -rows[i].line, cells.size()) <=
        std::tuple(best.columns_found, best.heads_rows, -best_line, best.header.columns.size())) {
      continue;
    }
    best.header.columns = cells;
    best.header.layout = {cells.size() > 1 ? std::optional(delimiter) : std::nullopt, rows[i].line};
    best.columns_found = found;
    best.heads_rows = heads_rows;
  }
}

void add_keys(const Record& record, std::set<std::string>& known, std::vector<std::string>& keys) {
  try {
    const openai::Json row = openai::parse_body(record.text);
    if (!row.is_object()) return;
    for (const auto& member : row.get_ref<const openai::Json::object_t&>()) {
      if (known.insert(member.first).second) keys.push_back(member.first);
    }
  } catch (const Error&) {
    return;  // The row gets its error when its turn comes.
  }
}

bool starts_as_json(std::string_view head) {
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  // A comment or a Markdown fence above the objects is a bad row, and not a CSV's header.
  while (head.starts_with('#') || head.starts_with("//") || head.starts_with("```")) {
    head.remove_prefix(std::min(head.find('\n'), head.size() - 1) + 1);
  }
  const std::size_t first = head.find_first_not_of(" \t\r\n[");
  return first != head.npos && head[first] == '{';
}

HeaderGuess guess_header(std::string_view head, bool is_all, std::span<const std::string> wanted) {
  HeaderGuess best{.header = {.has_byte_order_mark = head.starts_with(kByteOrderMark)}};
  if (!starts_as_json(head)) {
    for (const char delimiter : {',', ';', '\t'}) {
      guess_delimited(delimiter, head, is_all, wanted, best);
    }
    return best;
  }
  std::set<std::string> known;
  for (const Record& record : head_records(RecordSplitter(), head, is_all)) {
    add_keys(record, known, best.header.columns);
    ++best.rows_seen;
  }
  best.columns_found = std::ranges::count_if(wanted, [&](const std::string& name) {
    return !columns_named(best.header.columns, name).empty();
  });
  return best;
}

void check_header(const TableHeader& header, std::span<const std::string> wanted,
                  const std::string& file) {
  if (header.columns.empty()) {
    fail(ErrorKind::io, "{} has neither a header nor a valid JSON object", file);
  }
  const std::string place = header.layout ? fmt::format("{}, with line {} as its header", file,
                                                        header.layout->header_line)
                                          : file;
  if (wanted.empty()) {
    fail(ErrorKind::invalid_argument, "--prompt has no {{Column}}; in {}, the columns are {}",
         place, list_columns(header.columns));
  }
  try {
    find_columns(header.columns, wanted);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", place, error.what());
  }
}

}  // namespace

void check_not_a_workbook(const RequestFile& input) {
  const std::string_view head = input.head();
  const std::string& file = input.stream().name();
  if (head.starts_with("PK\3\4")) {
    fail(ErrorKind::io, "{} is a workbook or an archive: save a workbook as CSV, or for xlsx {}",
         file, kTablesExtraAdvice);
  }
  if (head.starts_with("PAR1\x15")) {
    fail(ErrorKind::io, "{} is Parquet: {}", file, kTablesExtraAdvice);
  }
  if (head.starts_with("\xD0\xCF\x11\xE0")) {
    fail(ErrorKind::io, "{} is an old or encrypted workbook: save it as CSV, or as a plain xlsx",
         file);
  }
}

TableHeader read_header(RequestFile& input, std::span<const std::string> wanted) {
  const std::string& file = input.stream().name();
  HeaderGuess guess;
  for (bool is_all = false; !is_all;) {
    is_all = !input.extend_head();
    const std::string_view head = input.head();
    check_not_a_workbook(input);
    if (head.substr(0, 16).find('\0') != head.npos) {
      fail(ErrorKind::io, "{} is not text; save a workbook as CSV first", file);
    }
    guess = guess_header(head, is_all, wanted);
    if ((!wanted.empty() && guess.columns_found == std::ssize(wanted)) ||
        guess.rows_seen >= kMaxHeadRows || head.size() > openai::kMaxRequestBytes) {
      break;
    }
  }
  check_header(guess.header, wanted, file);
  if (guess.header.layout) input.split_into_rows(*guess.header.layout);
  return guess.header;
}

void add_all_keys(const std::string& path, std::vector<std::string>& columns) {
  std::set<std::string> known(columns.begin(), columns.end());
  RequestFile file(path);
  while (const std::optional<Record> record = file.next()) {
    add_keys(*record, known, columns);
    if (columns.size() <= kMaxColumns) continue;
    fail(ErrorKind::io, "by line {}, {} has more keys than the limit of {} columns; write .jsonl",
         record->line, path, kMaxColumns);
  }
}

std::vector<std::size_t> find_columns(std::span<const std::string> columns,
                                      std::span<const std::string> wanted) {
  std::vector<std::size_t> places;
  for (const std::string& name : wanted) {
    const std::vector<std::size_t> found = columns_named(columns, name);
    if (found.size() != 1) {
      fail(ErrorKind::invalid_argument, "{{{}}} matches {} of the columns {}", name,
           found.empty() ? "none" : "more than one", list_columns(columns));
    }
    places.push_back(found.front());
  }
  return places;
}

}  // namespace paceline::batch
