#pragma once

#include <string>
#include <string_view>

#include "server/visit.h"

namespace paceline::server {

enum class Audience {
  anyone,       ///< Needs no API key.
  key_holders,  ///< Needs it, if the server has one.
};

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in "{id}" takes any ending.
  void (*answer)(Visit&& visit, HttpRequest&& request);
  Audience audience = Audience::key_holders;
  bool is_polled = false;  ///< Then its successes would flood the log.
  ErrorForm error_form = ErrorForm::openai;
};

/// Null if no route has this path.
const Route* find_route(std::string_view path);

}  // namespace paceline::server
