#include "server/routes.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/field.h"
#include "openai/tokenizing.h"
#include "server/completion.h"
#include "server/page.h"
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

Json model_object(const Service& service) {
  return {{"id", service.options.model},
          {"object", "model"},
          {"created", service.started},
          {"owned_by", "paceline"},
          {"max_model_len", service.engine.max_model_len()}};
}

HttpResponse list_models(const Service& service, const HttpRequest& /*request*/) {
  return json_response({{"object", "list"}, {"data", Json::array({model_object(service)})}});
}

HttpResponse show_model(const Service& service, const HttpRequest& request) {
  service.check_model(percent_decoded(request.path.substr(kModelPath.size() - kAnyId.size())));
  return json_response(model_object(service));
}

HttpResponse show_tokenizer(const Service& service, const HttpRequest& /*request*/) {
  return json_response(openai::tokenizer_info_response(service.engine));
}

HttpResponse show_health(const Service& /*service*/, const HttpRequest& /*request*/) {
  return json_response({{"status", "ok"}});
}

HttpResponse show_metrics(const Service& service, const HttpRequest& /*request*/) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = print_metrics(service.metrics, service.engine.stats())};
}

HttpResponse show_page(const Service& /*service*/, const HttpRequest& /*request*/) {
  return {.content_type = "text/html; charset=utf-8",
          .body = std::string(page_html()),
          .headers = {{"Content-Security-Policy",
                       "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                       "img-src data:; connect-src 'self'; frame-ancestors 'none'"}}};
}

template <Json (*Convert)(const Json&, const Engine&, const chat::Dialect&)>
HttpResponse convert_body(const Service& service, const HttpRequest& request) {
  const Json body = openai::parse_body(request.body);
  if (const auto model = openai::Field(&body, "")["model"]) service.check_model(model.as_string());
  return json_response(Convert(body, service.engine, service.dialect));
}

using Answer = HttpResponse (*)(const Service&, const HttpRequest&);

HttpResponse answer_or_error(Answer answer, const Visit& visit, const HttpRequest& request) {
  try {
    return answer(visit.service(), request);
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
    {"GET", "/v1/models", at_once<list_models>},
    {"GET", kModelPath, at_once<show_model>},
    {"POST", "/tokenize", on_worker<convert_body<openai::tokenize_response>>},
    {"POST", "/detokenize", on_worker<convert_body<openai::detokenize_response>>},
    {"GET", "/tokenizer_info", at_once<show_tokenizer>},
    {.method = "GET", .path = "/metrics", .answer = at_once<show_metrics>, .is_polled = true},
    {"GET", "/health", at_once<show_health>, Audience::anyone, true},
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
