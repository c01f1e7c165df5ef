#include "cli/suggestions.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace paceline::cli {
namespace {

/// Other programs' words, and ours for the same thing.
constexpr std::pair<std::string_view, std::string_view> kForeignWords[] = {
    {"run", "chat"},
    {"ls", "list"},
    {"download", "pull"},
    {"remove", "rm"},
    {"run-batch", "batch"},
    {"-c", "--max-model-len"},
    {"--ctx-size", "--max-model-len"},
    {"-t", "--threads"},
    {"-n", "--max-tokens"},
    {"--n-predict", "--max-tokens"},
    {"--max-new-tokens", "--max-tokens"},
    {"--parallel", "--max-seqs"},
    {"--alias", "--served-model-name"},
    {"--model-draft", "--draft"},
    {"--speculative-config", "--draft"},
    {"--quantization", "--weights"},
    {"--repeat-penalty", "--repetition-penalty"},
};

/// Insertions, deletions, replacements, and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string did_you_mean(std::string_view word, std::span<const std::string> names) {
  constexpr std::size_t kLongestName = 64;
  const auto asked = [](std::string_view name) { return fmt::format("; did you mean {}?", name); };
  for (const auto& [theirs, ours] : kForeignWords) {
    if (word == theirs && std::ranges::count(names, ours) > 0) return asked(ours);
  }
  if (word.size() > kLongestName) return "";
  const std::size_t letters = word.size() - std::min(word.find_first_not_of('-'), word.size());
  const auto distance = [&](const std::string& name) -> std::size_t {
    return letters >= 3 && name.starts_with(word) ? 0 : edit_distance(word, name);
  };
  const auto best = std::ranges::min_element(names, {}, distance);
  return distance(*best) <= std::min<std::size_t>((letters + 1) / 3, 3) ? asked(*best) : "";
}

}  // namespace

std::string suggest_command(const std::string& word, const Commands& commands) {
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const Command& command : commands) names.push_back(command.name);
  return did_you_mean(word, names);
}

std::string suggest_flag(const std::string& word, const Command& command,
                         const Commands& commands) {
  std::string flag = word.substr(0, word.find('='));
  std::ranges::replace(flag, '_', '-');
  if (command.find(flag) != nullptr) return fmt::format("; did you mean {}?", flag);
  std::vector<std::string_view> owners;
  for (const Command& other : commands) {
    if (other.find(flag) != nullptr) owners.push_back(other.name);
  }
  if (!owners.empty()) return fmt::format("; it is for {}", fmt::join(owners, ", "));
  return did_you_mean(flag, command.shown_flags());
}

}  // namespace paceline::cli
