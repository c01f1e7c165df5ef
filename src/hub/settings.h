#pragma once

#include <filesystem>
#include <string>

namespace paceline {

/// What the environment says about the hub, read as Hugging Face's own client reads it.
struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;   ///< With no slash at the end.
  std::string token;      ///< May be empty.
  std::string ca_bundle;  ///< Empty for the system's certificates.
  bool offline = false;

  static HubSettings from_environment();
};

}  // namespace paceline
