#include "server/server.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <utility>

#include "openai/json.h"
#include "server/refusal.h"
#include "server/routes.h"
#include "support/unicode.h"

namespace paceline::server {
namespace {

HttpLimits limits_for(const ServerOptions& options) {
  HttpLimits limits{.body_bytes = openai::kMaxRequestBytes};
  // A full queue should be met with 429, so there must be connections to spare.
  limits.connections =
      std::max(limits.connections, 2 * static_cast<std::size_t>(options.max_queue));
  return limits;
}

/// Takes the same time however much of the key is right.
bool bears_key(std::string_view authorization, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  if (authorization.size() <= kScheme.size()) return false;
  if (::strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view given = authorization.substr(kScheme.size());
  std::size_t difference = given.size() ^ key.size();
  for (std::size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ key[i % key.size()];
  return difference == 0;
}

HttpResponse preflight_response(const Route& route) {
  return {.headers = {{"Access-Control-Allow-Methods", std::string(route.method)},
                      {"Access-Control-Allow-Headers", "Authorization, *"},
                      {"Access-Control-Max-Age", "600"}}};
}

HttpResponse wrong_method_response(const Route& route) {
  HttpResponse response =
      error_response(Refusal(405, fmt::format("{} takes {}", route.path, route.method)));
  response.headers.emplace_back("Allow", route.method);
  return response;
}

/// Decides whether a request reaches a route.
class Door final : public HttpHandler {
 public:
  explicit Door(Service& service) : service_(service) {}

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    const Route* route = find_route(request.path);
    Visit visit = begin(request, route, std::move(exchange));
    if (route == nullptr) return visit.respond(not_found_response(request.path));
    if (request.method == "OPTIONS") return visit.respond(preflight_response(*route));
    if (!may_enter(request, *route)) {
      return visit.respond(error_response(
          Refusal(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'")));
    }
    if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
      return visit.respond(wrong_method_response(*route));
    }
    route->answer(std::move(visit), std::move(request));
  }

  void refuse(const HttpRequest& request, std::shared_ptr<Exchange> exchange, int status,
              const std::string& cause) override {
    begin(request, find_route(request.path), std::move(exchange))
        .respond(error_response(Refusal(status, cause)));
  }

 private:
  Visit begin(const HttpRequest& request, const Route* route, std::shared_ptr<Exchange> exchange) {
    if (route != nullptr) {
      return {service_, std::move(exchange), request, route->path, route->is_polled};
    }
    return {service_, std::move(exchange), request, quote_for_error(request.path)};
  }

  bool may_enter(const HttpRequest& request, const Route& route) const {
    const std::optional<std::string>& key = service_.options.api_key;
    return !key || route.audience == Audience::anyone || bears_key(request.authorization, *key);
  }

  static HttpResponse not_found_response(const std::string& path) {
    const bool lacks_prefix = find_route("/v1" + path) != nullptr;
    return error_response(
        Refusal(404, fmt::format("there is no route {}{}", quote_for_error(path),
                                 lacks_prefix ? "; end the base URL in /v1" : "")));
  }

  Service& service_;
};

}  // namespace

Server::Server(ServerOptions options)
    : options_(std::move(options)), http_(options_.host, options_.port, limits_for(options_)) {}

void Server::run(Engine& engine) {
  Service service{.options = options_,
                  .engine = engine,
                  .http = http_,
                  .places = Places(std::int64_t{engine.max_seqs()} + options_.max_queue)};
  Door door(service);
  options_.log(fmt::format("Serving {} at {}", options_.model, http_.listen()));
  http_.run(door);
}

}  // namespace paceline::server
