#include "openai/pooling.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "openai/option_fields.h"
#include "options/checks.h"
#include "support/base64.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

/// A query is tokenized and kept again for each document.
constexpr std::size_t kMaxRepeatedBytes = kMaxRequestBytes;

void check_input_count(const Field& list) {
  if (list.size() >= 1 && list.size() <= kMaxPoolingInputs) return;
  fail(ErrorKind::invalid_argument, "{} must have from 1 to {} entries, but has {}", list.name(),
       kMaxPoolingInputs, list.size());
}

void read_embedding_fields(ObjectReader& body, PoolingCall& call) {
  const Field input = body.take("input");
  if (!input.is_string() && !input.is_array()) {
    input.refuse("a string, token ids, or an array of either");
  }
  call.is_list = is_prompt_list(input) || (input.is_array() && input.size() == 0);
  if (call.is_list) check_input_count(input);
  for (std::size_t i = 0; i < (call.is_list ? input.size() : 1); ++i) {
    call.texts.push_back(read_text_or_ids(call.is_list ? input.at(i) : input));
  }
  if (const Field format = body.take("encoding_format")) {
    if (!format.is_one_of(R"(["float", "base64"])")) format.refuse(R"("float" or "base64")");
    call.base64 = format.as_string() == "base64";
  }
}

void read_rerank_fields(ObjectReader& body, PoolingCall& call) {
  call.shared.prompt = body.take("query").as_string();
  const Field documents = body.take("documents");
  if (!documents.is_array()) documents.refuse("an array of strings");
  check_input_count(documents);
  for (std::size_t i = 0; i < documents.size(); ++i) {
    const Field document = documents.at(i);
    call.documents.push_back((document.is_object() ? document["text"] : document).as_string());
  }
  if (const Field top_n = body.take("top_n")) {
    call.top_n = top_n.as_int();
    if (call.top_n < 0) top_n.refuse("at least 0");
  }
  body.read("return_documents", call.returns_documents);
}

/// Each would change the answer.
void refuse_other_servers_fields(ObjectReader& body) {
  constexpr std::pair<const char*, const char*> kFields[] = {
      {"truncate", "truncate_prompt_tokens"},
      {"max_tokens_per_doc", "truncate_prompt_tokens"},
      {"input_type", "prompt_name"},
      {"embed_dtype", "encoding_format"}};
  for (const auto& [name, instead] : kFields) {
    const Field field = body.take(name);
    if (!field || field.is_one_of(R"([false, "float32"])")) continue;
    fail(ErrorKind::invalid_argument, "{} is not supported; use {}", name, instead);
  }
}

void check_repeated_bytes(const PoolingCall& call) {
  const auto* query = std::get_if<std::string>(&call.shared.prompt);
  const std::size_t bytes = query->size() + call.shared.pooling->instruction.value_or("").size();
  if (bytes * call.size() <= kMaxRepeatedBytes) return;
  fail(ErrorKind::invalid_argument,
       "the query and the instruction may have {} bytes for {} inputs, but have {}",
       kMaxRepeatedBytes / call.size(), call.size(), bytes);
}

Json embedding_objects(const PoolingCall& call, Results results) {
  Json data = Json::array();
  for (const Result* result : results) {
    const std::vector<float>& vector = result->pooled;
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()),
                                 vector.size() * sizeof(float));
    Json object = {{"object", "embedding"}, {"index", data.size()}};
    object["embedding"] = call.base64 ? Json(to_base64(bytes)) : Json(vector);
    data.push_back(std::move(object));
  }
  return data;
}

/// Best first, and ties in the order given.
Json ranked_objects(const PoolingCall& call, Results results) {
  std::vector<std::size_t> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-results[i]->pooled[0], i); });
  if (call.top_n > 0) order.resize(std::min<std::size_t>(order.size(), call.top_n));
  Json ranked = Json::array();
  for (const std::size_t index : order) {
    ranked.push_back({{"index", index}, {"relevance_score", results[index]->pooled[0]}});
    if (call.returns_documents) ranked.back()["document"]["text"] = call.documents[index];
  }
  return ranked;
}

}  // namespace

Request PoolingCall::request(std::size_t input) const {
  Request own = shared;
  if (task == Task::embed) {
    own.prompt = texts[input];
  } else {
    own.pooling->document = documents[input];
  }
  return own;
}

RequestHandle PoolingCall::submit(std::size_t input, Engine& engine) const {
  try {
    return engine.submit(request(input));
  } catch (const Error& error) {
    if (!is_list || !engine.supports(task)) throw;
    fail(error.kind(), "{}[{}]: {}", task == Task::embed ? "input" : "documents", input,
         error.what());
  }
}

std::optional<Task> pooling_task_at(std::string_view path) {
  if (path == "/v1/embeddings") return Task::embed;
  if (path == "/v1/rerank" || path == "/rerank") return Task::score;
  return std::nullopt;
}

std::optional<Task> pooling_task_of(const Field& body) {
  if (body["prompt"] || body["messages"]) return std::nullopt;
  if (body["documents"]) return Task::score;
  return body["input"] ? std::optional(Task::embed) : std::nullopt;
}

PoolingCall parse_pooling_call(Task task, const Json& body) {
  ObjectReader reader(Field(&body, ""));
  PoolingCall call{.task = task};
  (task == Task::embed ? read_embedding_fields : read_rerank_fields)(reader, call);
  PoolingParams& params = call.shared.pooling.emplace();
  if (task == Task::score) params.document.emplace();
  read_options(reader, pooling_table(), params);
  check_pooling_params(params);
  check_repeated_bytes(call);
  reader.read("model", call.model);
  reader.read("cache_salt", call.shared.cache_salt);
  call.shared.call_id = fresh_call_id();
  refuse_other_servers_fields(reader);
  for (const char* harmless : {"id", "user", "request_id", "priority"}) reader.take(harmless);
  call.unknown_fields = reader.untaken_keys();
  return call;
}

Json pooling_response(const PoolingCall& call, const std::string& id, const std::string& model,
                      Results results) {
  std::size_t tokens = 0;
  for (const Result* result : results) tokens += result->prompt_token_ids.size();
  Json out = {{"id", id}, {"object", "list"}, {"model", model}};
  if (call.task == Task::embed) {
    out["data"] = embedding_objects(call, results);
  } else {
    out["results"] = ranked_objects(call, results);
  }
  out["usage"] = {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
  return out;
}

}  // namespace paceline::openai
