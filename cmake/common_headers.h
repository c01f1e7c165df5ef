// Precompiled by QuickChecks.cmake. No source includes it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

// Never called. Clang keeps the templates that it instantiates, which every room would repeat.
inline std::string paceline_instantiate_templates() {
  nlohmann::ordered_json value = nlohmann::ordered_json::parse("{}");
  value["copies"].push_back(value);
  return fmt::format("{} {}", value.dump(), 1.0);
}
