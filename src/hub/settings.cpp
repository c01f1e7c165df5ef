#include "hub/settings.h"

#include <cctype>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <sstream>

namespace paceline {
namespace {

/// The value of the first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

/// A leading "~" survives where no shell has read the value, as in a Dockerfile.
std::filesystem::path path_variable(std::initializer_list<const char*> names,
                                    const std::filesystem::path& otherwise) {
  std::string value = variable(names);
  if (value.empty()) value = otherwise;
  if (value.starts_with("~/")) value.replace(0, 1, variable({"HOME"}));
  return value;
}

bool is_switched_on(std::string value) {
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// One word, so that a stray newline cannot reach a request's headers.
std::string read_token(const std::filesystem::path& home) {
  std::string token;
  std::istringstream(variable({"HF_TOKEN"})) >> token;
  if (token.empty()) std::ifstream(path_variable({"HF_TOKEN_PATH"}, home / "token")) >> token;
  return token;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const auto home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  HubSettings settings;
  settings.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  settings.endpoint = variable({"HF_ENDPOINT"});
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.token = read_token(home);
  settings.ca_bundle = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  settings.offline = is_switched_on(variable({"HF_HUB_OFFLINE"}));
  return settings;
}

}  // namespace paceline
