#include "batch/envelope.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "batch/exact_json.h"
#include "openai/field.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

using openai::Field;
using openai::Json;
using openai::print_json;

/// The member `key` of `object`, whose value is `id`, with the digits that it was written with.
std::string exact_id(const Json& id, std::string_view key, std::string_view object) {
  if (!id.is_string() && !id.is_number_integer()) {
    for (JsonMember& member : json_members(object)) {
      if (member.key == key) return std::move(member.value);
    }
  }
  return print_json(id);
}

void read_address(const Field& line, std::string_view text, Envelope& envelope) {
  envelope.batch_form = line["custom_id"] || line["body"].is_object();
  envelope.digest = digest_of(print_json(line.json()));
  const char* key = envelope.batch_form ? "custom_id" : "id";
  if (const Field id = line[key]) {
    envelope.id = exact_id(id.json(), key, text);
    envelope.digest = digest_of(envelope.id, envelope.digest);
  } else {
    // With the digest, the ids of two inputs differ even when neither gives any.
    envelope.id = fmt::format(R"("request-{}-{:08x}")", envelope.number, envelope.digest);
  }
}

openai::Endpoint endpoint_of(const Field& line, const Envelope& envelope) {
  const Field url = line["url"];
  if (!envelope.batch_form || !url) return openai::Endpoint::chat;
  const auto& paths = openai::kEndpointPaths;
  const auto* path = std::ranges::find(paths, url.as_string());
  if (path == std::end(paths))
    url.refuse(
        "/v1/chat/completions, /v1/completions, /v1/responses, /v1/messages, /v1/embeddings or "
        "/v1/rerank");
  return static_cast<openai::Endpoint>(path - std::begin(paths));
}

const Json& body_of(const Field& line, const Envelope& envelope) {
  if (!envelope.batch_form) return line.json();
  const Field body = line["body"];
  if (!body.is_object()) body.refuse("a JSON object");
  return body.json();
}

std::optional<Task> pooling_task_of(const Field& line, const Envelope& envelope) {
  if (envelope.batch_form && line["url"]) return openai::pooling_task_at(line["url"].as_string());
  return openai::pooling_task_of(Field(&body_of(line, envelope), ""));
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

std::string response_line(const Envelope& envelope, Json response, const Json& error) {
  const bool failed = !error.is_null();
  if (!envelope.batch_form) {
    if (failed) response["error"] = error;
    response.erase("id");  // It is written from its text, which keeps a number's digits.
    return fmt::format("{}{},{}\n", kResultLineStart, envelope.id, print_json(response).substr(1));
  }
  const Json outer = {{"status_code", failed ? 500 : 200},
                      {"request_id", batch_id(envelope)},
                      {"body", std::move(response)}};
  return batch_form_line(envelope, print_json(outer), print_json(error));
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
                           .line = record.line,
                           .digest = digest_of(record.text)}};
  try {
    const Json json = parse_record(record);
    const Field line(&json, "");
    read_address(line, record.text, entry.envelope);
    const auto keep = [&](auto parsed) {
      for (const std::string& field : parsed.unknown_fields) {
        entry.warnings.push_back({"ignoring the unknown field " + quote_for_error(field)});
      }
      entry.content = std::move(parsed);
    };
    const Json& body = body_of(line, entry.envelope);
    if (const std::optional<Task> task = pooling_task_of(line, entry.envelope)) {
      keep(openai::parse_pooling_call(*task, body));
    } else {
      keep(openai::parse_request(body, defaults, endpoint_of(line, entry.envelope)));
    }
    const Field model = Field(&body, "")["model"];
    if (model.is_string()) entry.model = model.as_string();
  } catch (const Error& error) {
    entry.content = error;
  }
  return entry;
}

std::string result_line(const Envelope& envelope, const openai::Responder& responder,
                        const openai::ResponseShape& shape, const Result& result) {
  const Json error = result.error.empty()
                         ? Json()
                         : located_error(envelope, Error(ErrorKind::device, result.error));
  const Json id = envelope.batch_form ? Json(batch_id(envelope)) : Json();
  return response_line(envelope, responder.response(id, shape, result), error);
}

std::string pooled_line(const Envelope& envelope, const openai::PoolingCall& call,
                        const std::string& model, openai::Results results) {
  return response_line(envelope, openai::pooling_response(call, batch_id(envelope), model, results),
                       Json());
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
    const bool answers = failed || result["choices"].is_array() || result["response"].is_object() ||
                         result["data"].is_array() || result["results"].is_array();
    const bool asks = result["prompt"] || result["messages"] || result["body"] || result["input"] ||
                      result["documents"];
    if (!id || !answers || asks) return std::nullopt;
    return WrittenResult{.id = print_json(id.json()), .failed = failed};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace paceline::batch
