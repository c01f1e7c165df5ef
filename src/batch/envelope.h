#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "batch/digest.h"
#include "batch/record_splitter.h"
#include "openai/pooling.h"
#include "openai/request.h"
#include "openai/response.h"

// What surrounds a request's body in a file, and its response in a result line.

namespace paceline::batch {

/// What a result line must say so that it can be matched with its request.
struct Envelope {
  /// As JSON. A request without one gets its number and its digest.
  std::string id;
  std::int64_t number = 0;
  std::int64_t line = 0;
  Digest digest = 0;        ///< Of the request, however its file was saved.
  bool batch_form = false;  ///< OpenAI's Batch form, with `custom_id` and `body`.
  std::string row_start;    ///< Of a table's row: the input's own columns, as they are written.
};

/// Puts the request's line number before a message.
std::string located(const Envelope& envelope, std::string_view message);

/// Something that may be a mistake, but does not keep a request from running.
struct Warning {
  std::string text;
  bool is_about_row = false;  ///< Worth saying for each line, and not just for the first.
};

/// A record, read.
struct Entry {
  Envelope envelope;
  std::variant<openai::ParsedRequest, Error, openai::PoolingCall> content;
  std::vector<Warning> warnings;
  std::optional<std::string> model;
};

/// Throws Error for a record that is not JSON.
openai::Json parse_record(const Record& record);
Entry read_entry(const Record& record, const SamplingParams& defaults);

/// A result line, with its newline. It also has an `error` if a choice ended in one.
std::string result_line(const Envelope& envelope, const openai::Responder& responder,
                        const openai::ResponseShape& shape, const Result& result);
std::string pooled_line(const Envelope& envelope, const openai::PoolingCall& call,
                        const std::string& model, openai::Results results);
std::string error_line(const Envelope& envelope, const Error& error);

/// Every result line starts so.
inline constexpr std::string_view kResultLineStart = R"({"id":)";

struct WrittenResult {
  std::string id;  ///< As JSON, with any number in it rounded to a double.
  bool failed = false;
};

/// Reads back a line that the functions above wrote; none for anything else.
std::optional<WrittenResult> read_result_line(std::string_view line);

}  // namespace paceline::batch
