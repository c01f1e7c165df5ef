#include "server/routes.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/field.h"
#include "openai/tokenizing.h"
#include "server/completion.h"
#include "server/page.h"
#include "server/pooling_job.h"
#include "server/refusal.h"

namespace paceline::server {
namespace {

using openai::Json;

constexpr std::string_view kAnyId = "{id}";
constexpr std::string_view kModelPath = "/v1/models/{id}";

HttpResponse json_response(const Json& body) { return {.body = openai::print_json(body)}; }

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%' && i + 2 < text.size()) {
      const char* const digits = &text[i + 1];
      unsigned char value = 0;
      if (std::from_chars(digits, digits + 2, value, 16).ptr == digits + 2) {
        byte = value;
        i += 2;
      }
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// The value of `model` in a query such as "a=b&model=c".
std::optional<std::string> model_in_query(const std::string& query) {
  constexpr std::string_view kKey = "&model=";
  const std::string padded = '&' + query;
  const std::size_t key = padded.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(padded).substr(key + kKey.size());
  return percent_decoded(rest.substr(0, rest.find('&')));
}

Json model_object(const Service& service, const ServedModel& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", service.started},
          {"owned_by", "paceline"},
          {"max_model_len", model.engine.max_model_len()}};
}

Json adapter_object(const Service& service, const ServedModel& model, const std::string& adapter) {
  Json object = model_object(service, model);
  object["id"] = adapter;
  object["parent"] = model.name;
  return object;
}

HttpResponse list_models(Visit& visit, const HttpRequest& /*request*/) {
  const Service& service = visit.service();
  Json models = Json::array();
  for (const ServedModel& model : service.models) {
    models.push_back(model_object(service, model));
    for (const std::string& adapter : model.adapters)
      models.push_back(adapter_object(service, model, adapter));
  }
  return json_response({{"object", "list"}, {"data", std::move(models)}});
}

HttpResponse show_model(Visit& visit, const HttpRequest& request) {
  const std::string name = percent_decoded(request.path.substr(kModelPath.size() - kAnyId.size()));
  const ServedModel& model = visit.pick_model(name);
  return json_response(model.has_adapter(name) ? adapter_object(visit.service(), model, name)
                                               : model_object(visit.service(), model));
}

HttpResponse show_tokenizer(Visit& visit, const HttpRequest& request) {
  const ServedModel& model = visit.pick_model(model_in_query(request.query));
  return json_response(openai::tokenizer_info_response(model.engine));
}

HttpResponse show_health(Visit& /*visit*/, const HttpRequest& /*request*/) {
  return json_response({{"status", "ok"}});
}

HttpResponse show_version(Visit& /*visit*/, const HttpRequest& /*request*/) {
  return json_response({{"version", PACELINE_VERSION}});
}

HttpResponse show_metrics(Visit& visit, const HttpRequest& /*request*/) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = print_metrics(visit.service())};
}

HttpResponse show_page(Visit& /*visit*/, const HttpRequest& /*request*/) {
  return {.content_type = "text/html; charset=utf-8",
          .body = std::string(page_html()),
          .headers = {{"Content-Security-Policy",
                       "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                       "img-src data:; connect-src 'self'; frame-ancestors 'none'"}}};
}

template <Json (*Convert)(const Json&, const Engine&, const chat::Dialect&)>
HttpResponse convert_body(Visit& visit, const HttpRequest& request) {
  const Json body = openai::parse_body(request.body);
  const openai::Field name = openai::Field(&body, "")["model"];
  const ServedModel& model =
      visit.pick_model(name ? std::optional(name.as_string()) : std::nullopt);
  return json_response(Convert(body, model.engine, model.dialect));
}

using Answer = HttpResponse (*)(Visit&, const HttpRequest&);

HttpResponse answer_or_error(Answer answer, Visit& visit, const HttpRequest& request) {
  try {
    return answer(visit, request);
  } catch (...) {
    return visit.error_response(current_refusal());
  }
}

/// Takes a place in the queue, as a call that generates does.
void answer_on_worker(Answer answer, Visit visit, HttpRequest request) {
  struct Errand {
    Visit visit;
    HttpRequest request;
    Places::Claim claim{visit.service().places};
    HttpResponse response;
  };
  // NOLINTNEXTLINE(modernize-make-shared): Clang 14 cannot make an aggregate in place.
  const std::shared_ptr<Errand> errand(new Errand{std::move(visit), std::move(request)});
  Service& service = errand->visit.service();
  try {
    errand->claim.grow_to(1);
  } catch (const Refusal& refusal) {
    return errand->visit.refuse(refusal);
  }
  service.http.offload(
      lane_for(errand->request.body),
      [=] { errand->response = answer_or_error(answer, errand->visit, errand->request); },
      [errand] { errand->visit.respond(std::move(errand->response)); });
}

template <Answer Function>
void at_once(Visit&& visit, HttpRequest&& request) {
  visit.respond(answer_or_error(Function, visit, request));
}

template <Answer Function>
void on_worker(Visit&& visit, HttpRequest&& request) {
  answer_on_worker(Function, std::move(visit), std::move(request));
}

template <openai::Endpoint Kind>
void generate(Visit&& visit, HttpRequest&& request) {
  start_completion(std::move(visit), Kind, std::move(request.body));
}

template <Task Kind>
void pool(Visit&& visit, HttpRequest&& request) {
  start_pooling(std::move(visit), Kind, std::move(request.body));
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", generate<openai::Endpoint::chat>},
    {"POST", "/v1/completions", generate<openai::Endpoint::completions>},
    {"POST", "/v1/responses", generate<openai::Endpoint::responses>},
    {.method = "POST",
     .path = "/v1/messages",
     .answer = generate<openai::Endpoint::messages>,
     .error_form = ErrorForm::anthropic},
    {.method = "POST",
     .path = "/v1/messages/count_tokens",
     .answer = on_worker<convert_body<openai::count_tokens_response>>,
     .error_form = ErrorForm::anthropic},
    {"POST", "/v1/embeddings", pool<Task::embed>},
    {"POST", "/v1/rerank", pool<Task::score>},
    {"POST", "/rerank", pool<Task::score>},
    {"GET", "/v1/models", at_once<list_models>},
    {"GET", kModelPath, at_once<show_model>},
    {"POST", "/tokenize", on_worker<convert_body<openai::tokenize_response>>},
    {"POST", "/detokenize", on_worker<convert_body<openai::detokenize_response>>},
    {"GET", "/tokenizer_info", at_once<show_tokenizer>},
    {.method = "GET", .path = "/metrics", .answer = at_once<show_metrics>, .is_polled = true},
    {"GET", "/health", at_once<show_health>, Audience::anyone, true},
    {"GET", "/version", at_once<show_version>, Audience::anyone},
    {"GET", "/", at_once<show_page>, Audience::anyone},
};

}  // namespace

const Route* find_route(std::string_view path) {
  // Hand-written URLs often end in a slash.
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    const std::size_t id = route.path.find(kAnyId);
    const bool has_id = id != std::string_view::npos;
    if (has_id ? path.starts_with(route.path.substr(0, id)) : path == route.path) return &route;
  }
  return nullptr;
}

}  // namespace paceline::server
