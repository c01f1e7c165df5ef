#include "support/json_text.h"

#include <nlohmann/json.hpp>

namespace paceline {

std::string print_json(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace paceline
