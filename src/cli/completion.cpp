#include "cli/completion.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "downloads/downloads.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

// Where there is no completion, each falls back on the names of files.
constexpr const char* kBashScript = "complete -o default -C 'paceline __complete' paceline\n";

constexpr const char* kZshScript = R"zsh(_paceline() {
  local found=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" paceline __complete)"})
  compadd -a found || _files
}
compdef _paceline paceline
)zsh";

constexpr const char* kFishScript =
    "complete -c paceline -a '(COMP_LINE=(commandline -cp) paceline __complete)'\n";

using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  Words words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) words.push_back(std::move(word));
  }
  return words;
}

Words downloaded_names() {
  Words names;
  try {
    for (downloads::Download& one : downloads::list()) names.push_back(std::move(one.name));
  } catch (const std::exception&) {
    // An error would land in the middle of the user's line.
  }
  return names;
}

Words values_for(const Option& option) {
  if (option.name == "MODEL" || option.name == "MORE") return downloaded_names();
  return option.value.find('|') == std::string::npos ? Words() : split(option.value, '|');
}

const Option* option_spelled(const std::string& word, const Command& command) {
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (option.name.starts_with(word + ',')) return &option;
    }
  }
  return command.find(word);
}

/// `before` has the whole words, the program's name among them, and `begun` the one being typed.
Words candidates(const Words& before, const std::string& begun, const Commands& commands) {
  if (before.size() < 2) {
    Words names;
    for (const Command& command : commands) names.push_back(command.name);
    return names;
  }
  const Command* command = find_command(commands, before[1]);
  if (command == nullptr) return {};
  std::size_t position = 0;
  for (std::size_t i = 2; i < before.size(); ++i) {
    if (!before[i].starts_with('-')) {
      ++position;
    } else if (const Option* option = option_spelled(before[i], *command)) {
      if (!option->is_flag() && ++i == before.size()) return values_for(*option);
    }
  }
  if (begun.starts_with('-')) return command->shown_flags();
  const std::vector<const Option*> positionals = command->positionals();
  if (position < positionals.size()) return values_for(*positionals[position]);
  return positionals.back()->is_list ? values_for(*positionals.back()) : Words();
}

}  // namespace

int run_completion(const std::string& shell) {
  constexpr std::string_view kShells[] = {"bash", "zsh", "fish"};
  constexpr const char* kScripts[] = {kBashScript, kZshScript, kFishScript};
  const auto* found = std::ranges::find(kShells, shell);
  if (found == std::end(kShells)) {
    fail(ErrorKind::invalid_argument, "SHELL must be bash, zsh or fish, not {}",
         quote_for_error(shell));
  }
  fmt::print("{}", kScripts[found - kShells]);
  return kSucceeded;
}

int complete_line(std::span<const char* const> arguments, const Commands& commands) {
  const char* whole = std::getenv("COMP_LINE");
  std::string line = whole != nullptr ? whole : "";
  if (const char* point = std::getenv("COMP_POINT"); point != nullptr && !find_invalid_utf8(line)) {
    std::size_t end = 0;
    for (int left = parse_integer(point); left > 0 && end < line.size(); --left) {
      end += character_at(line, end).size;
    }
    line.resize(end);
  }
  const std::size_t start = line.rfind(' ') + 1;
  const std::string begun = line.substr(start);
  // bash also ends a word at ':' and '@', and then wants only the rest. It gives that as $2.
  const std::string_view rest = arguments.size() > 1 ? arguments[1] : std::string_view(begun);
  const std::size_t settled = begun.ends_with(rest) ? begun.size() - rest.size() : 0;
  for (const std::string& word : candidates(split(line.substr(0, start), ' '), begun, commands)) {
    if (word.starts_with(begun)) fmt::print("{}\n", word.substr(settled));
  }
  return kSucceeded;
}

}  // namespace paceline::cli
