#include "server/server.h"

#include <fmt/format.h>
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
bool is_key(std::string_view given, std::string_view key) {
  std::size_t difference = given.size() ^ key.size();
  for (std::size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ key[i % key.size()];
  return difference == 0;
}

bool bears_key(const HttpRequest& request, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  const bool is_bearer =
      ::strncasecmp(request.authorization.c_str(), kScheme.data(), kScheme.size()) == 0;
  return is_key(request.api_key, key) ||
         (is_bearer && is_key(std::string_view(request.authorization).substr(kScheme.size()), key));
}

/// A base URL that ends in a slash doubles it.
void join_slashes(std::string& path) {
  const auto both = [](char a, char b) { return a == '/' && b == '/'; };
  // A model's name may be a path, and begin with one.
  const std::size_t size = std::min(path.find("/models/"), path.size() - 1) + 1;
  const auto end = path.begin() + static_cast<std::ptrdiff_t>(size);
  path.erase(std::unique(path.begin(), end, both), end);
}

HttpResponse preflight_response(const Route& route) {
  return {.headers = {{"Access-Control-Allow-Methods", std::string(route.method)},
                      {"Access-Control-Allow-Headers", "Authorization, *"},
                      {"Access-Control-Max-Age", "600"}}};
}

HttpResponse wrong_method_response(Visit& visit, const Route& route) {
  HttpResponse response =
      visit.error_response(Refusal(405, fmt::format("{} takes {}", route.path, route.method)));
  response.headers.emplace_back("Allow", route.method);
  return response;
}

/// Decides whether a request reaches a route.
class Door final : public HttpHandler {
 public:
  explicit Door(Service& service) : service_(service) {}

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    join_slashes(request.path);
    const Route* route = find_route(request.path);
    Visit visit = begin(request, route, std::move(exchange));
    if (route == nullptr) return visit.refuse(not_found(request.path));
    if (request.method == "OPTIONS") return visit.respond(preflight_response(*route));
    if (!may_enter(request, *route)) {
      return visit.refuse({401,
                           "the API key is missing or wrong; send it as 'Authorization: Bearer "
                           "KEY' or as 'x-api-key: KEY'"});
    }
    if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
      return visit.respond(wrong_method_response(visit, *route));
    }
    if (const std::string& coding = request.content_encoding;
        !coding.empty() && ::strcasecmp(coding.c_str(), "identity") != 0) {
      return visit.refuse(
          {415,
           fmt::format(
               "Content-Encoding must be absent or identity, not {}; send the body uncompressed",
               quote_for_error(coding))});
    }
    route->answer(std::move(visit), std::move(request));
  }

  void refuse(const HttpRequest& request, std::shared_ptr<Exchange> exchange, int status,
              const std::string& cause) override {
    begin(request, find_route(request.path), std::move(exchange)).refuse({status, cause});
  }

 private:
  Visit begin(const HttpRequest& request, const Route* route, std::shared_ptr<Exchange> exchange) {
    if (route != nullptr) {
      return {service_,    std::move(exchange), request,
              route->path, route->error_form,   route->is_polled};
    }
    return {service_, std::move(exchange), request, quote_for_error(request.path)};
  }

  bool may_enter(const HttpRequest& request, const Route& route) const {
    const std::optional<std::string>& key = service_.options.api_key;
    return !key || route.audience == Audience::anyone || bears_key(request, *key);
  }

  static Refusal not_found(const std::string& path) {
    const char* advice = find_route("/v1" + path) != nullptr ? "; end the base URL in /v1"
                         : path.starts_with("/v1/v1/")       ? "; leave /v1 out of the base URL"
                                                             : "";
    return {404, fmt::format("there is no route {}{}", quote_for_error(path), advice)};
  }

  Service& service_;
};

}  // namespace

Server::Server(ServerOptions options)
    : options_(std::move(options)), http_(options_.host, options_.port, limits_for(options_)) {}

void Server::run(std::span<Engine> engines) {
  std::int64_t places = options_.max_queue;
  for (const Engine& engine : engines) places += engine.max_seqs();
  Service service{.options = options_, .http = http_, .places = Places(places)};
  for (Engine& engine : engines) {
    service.models.push_back({.name = options_.names.at(service.models.size()), .engine = engine});
  }
  Door door(service);
  options_.log(fmt::format("Serving {} at {}", fmt::join(options_.names, ", "), http_.listen()));
  http_.run(door);
}

}  // namespace paceline::server
