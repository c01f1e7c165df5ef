#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "batch/request_file.h"
#include "batch/row_splitter.h"

namespace paceline::batch {

/// What the start of a table says about it.
struct TableHeader {
  std::vector<std::string> columns;  ///< Of JSON objects, the keys of the first few.
  std::optional<RowLayout> layout;   ///< None for JSON objects.
  bool has_byte_order_mark = false;
};

inline constexpr const char* kTablesExtraAdvice =
    "use the command of the Python package, from `pip install '.[tables]'` in Paceline's source";

/// Throws Error, saying what can read it, for a file that starts as xlsx, xls or Parquet does.
void check_not_a_workbook(const RequestFile& input);

/// Finds the header that has the `wanted` columns, below any title and with whatever delimiter,
/// and leaves `input` at the first row. Throws Error, listing the columns, if there is none.
TableHeader read_header(RequestFile& input, std::span<const std::string> wanted);

/// Adds the keys of all the objects in a file of JSON, in the order that they first appear.
void add_all_keys(const std::string& path, std::vector<std::string>& columns);

/// Where each wanted column is. Letter case and outer spaces count only to settle a tie. Throws
/// Error for a name that no column has, or two have.
std::vector<std::size_t> find_columns(std::span<const std::string> columns,
                                      std::span<const std::string> wanted);

}  // namespace paceline::batch
