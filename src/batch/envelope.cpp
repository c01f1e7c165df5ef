#include "batch/envelope.h"

#include <nlohmann/json.hpp>

#include "openai/field.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

using openai::Field;
using openai::Json;
using openai::print_json;

/// FNV-1a, which unlike std::hash is the same in every build.
std::uint32_t fingerprint(std::string_view text) {
  std::uint32_t hash = 2166136261U;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 16777619U;
  return hash;
}

void read_address(const Field& line, Envelope& envelope) {
  envelope.batch_form = line["custom_id"] || line["body"].is_object();
  if (const Field id = line[envelope.batch_form ? "custom_id" : "id"]) {
    envelope.id = print_json(id.json());
  } else {
    // With the hash, --resume tells two inputs apart even when neither has ids.
    envelope.id = fmt::format(R"("request-{}-{:08x}")", envelope.number,
                              fingerprint(print_json(line.json())));
  }
}

const Json& body_of(const Field& line, const Envelope& envelope) {
  if (!envelope.batch_form) return line.json();
  const Field url = line["url"];
  if (url && !url.is_one_of(R"(["/v1/chat/completions", "/v1/completions"])")) {
    url.refuse("/v1/chat/completions or /v1/completions");
  }
  const Field body = line["body"];
  if (!body.is_object()) body.refuse("a JSON object");
  return body.json();
}

Json located_error(const Envelope& envelope, const Error& error) {
  return openai::error_object(Error(error.kind(), located(envelope, error.what())));
}

std::string batch_id(const Envelope& envelope) {
  return fmt::format("batch_req_{}", envelope.number);
}

/// `response` and `error` are JSON.
std::string batch_form_line(const Envelope& envelope, std::string_view response,
                            std::string_view error) {
  return fmt::format(R"({{"id":"{}","custom_id":{},"response":{},"error":{}}})", batch_id(envelope),
                     envelope.id, response, error) +
         '\n';
}

}  // namespace

std::string located(const Envelope& envelope, std::string_view message) {
  return fmt::format("line {}: {}", envelope.line, message);
}

Json parse_record(const Record& record) {
  if (!record.problem.empty()) throw Error(ErrorKind::invalid_argument, record.problem);
  if (record.text == "{") {
    fail(ErrorKind::invalid_argument,
         "the request is not valid JSON: write each on one line, or all in one JSON array");
  }
  return openai::parse_body(record.text);
}

Entry read_entry(const Record& record, const SamplingParams& defaults) {
  Entry entry{.envelope = {.id = fmt::format(R"("request-{}")", record.number),
                           .number = record.number,
                           .line = record.line}};
  try {
    const Json json = parse_record(record);
    const Field line(&json, "");
    read_address(line, entry.envelope);
    entry.content = openai::parse_request(body_of(line, entry.envelope), defaults);
  } catch (const Error& error) {
    entry.content = error;
  }
  return entry;
}

std::string result_line(const Envelope& envelope, const openai::Responder& responder,
                        const openai::ResponseShape& shape, const Result& result) {
  const bool failed = !result.error.empty();
  const Json error =
      failed ? located_error(envelope, Error(ErrorKind::device, result.error)) : Json();
  if (!envelope.batch_form) {
    Json response = responder.response(openai::parse_body(envelope.id), shape, result);
    if (failed) response["error"] = error;
    return print_json(response) + '\n';
  }
  const std::string id = batch_id(envelope);
  const Json response = {{"status_code", failed ? 500 : 200},
                         {"request_id", id},
                         {"body", responder.response(id, shape, result)}};
  return batch_form_line(envelope, print_json(response), print_json(error));
}

std::string error_line(const Envelope& envelope, const Error& error) {
  const std::string object = print_json(located_error(envelope, error));
  if (envelope.batch_form) return batch_form_line(envelope, "null", object);
  return fmt::format(R"({{"id":{},"error":{}}})", envelope.id, object) + '\n';
}

std::optional<WrittenResult> read_result_line(std::string_view line) {
  try {
    const Json json = openai::parse_body(line);
    const Field result(&json, "");
    const Field id = result["custom_id"] ? result["custom_id"] : result["id"];
    const bool failed = result["error"].is_object();
    if (!id || !(failed || result["choices"] || result["response"])) return std::nullopt;
    return WrittenResult{.id = print_json(id.json()), .failed = failed};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace paceline::batch
