#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace paceline {

inline constexpr int kMaxAdapters = 256;

struct NamedAdapter {
  std::string name;
  std::string path;
};

/// Throws for a name or a path that no adapter may have.
void check_named_adapter(const NamedAdapter& adapter);
/// Each is NAME=PATH. Throws for one that is not, or whose name came before.
std::vector<NamedAdapter> read_lora_modules(std::span<const std::string> modules);
/// The adapter for a job whose requests have no `model` to pick one by; empty if none is given.
/// Throws if several are. `job` is for the message.
std::string only_adapter(std::span<const std::string> modules, std::string_view job);

}  // namespace paceline
