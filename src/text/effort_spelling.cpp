#include "text/effort_spelling.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace paceline {
namespace {

constexpr std::string_view kSwitches[] = {"enable_thinking", "thinking"};
constexpr const char* kEffortVariable = "reasoning_effort";
constexpr EffortSpelling::Word kEffortWords[] = {{"none", 0},  {"off", 0},    {"no_think", 0},
                                                 {"low", 1},   {"medium", 2}, {"high", 3},
                                                 {"xhigh", 4}, {"max", 4}};

bool is_quoted_in(std::string_view source, std::string_view word) {
  return std::ranges::any_of(std::string_view("'\""), [&](char quote) {
    return source.find(quote + std::string(word) + quote) != source.npos;
  });
}

std::vector<EffortSpelling::Word> known_words(std::string_view source,
                                              EffortSpelling::Trial trial) {
  const auto with = [&](std::string_view word) {
    return trial({{kEffortVariable, jinja::Value::string(std::string(word))},
                  {std::string(kSwitches[0]), jinja::Value::boolean(true)}});
  };
  constexpr std::string_view kNonsense = "not_an_effort";
  const std::optional<std::string> unknown = with(kNonsense);
  // One that prints any word, as gpt-oss's does, was trained on OpenAI's three.
  const bool prints_any = unknown && unknown->find(kNonsense) != std::string::npos;
  std::vector<EffortSpelling::Word> words;
  for (const EffortSpelling::Word& word : kEffortWords) {
    const std::optional<std::string> prompt = with(word.text);
    const bool is_usual = word.level >= 1 && word.level <= 3;
    if (prompt &&
        ((prints_any ? is_usual : prompt != unknown) || is_quoted_in(source, word.text))) {
      words.push_back(word);
    }
  }
  return words;
}

}  // namespace

EffortSpelling::EffortSpelling(std::string_view source, Trial trial) {
  for (const std::string_view name : kSwitches) {
    if (source.find(name) == source.npos) continue;
    const auto with = [&](bool on) {
      return trial({{std::string(name), jinja::Value::boolean(on)}});
    };
    const std::optional<std::string> off = with(false);
    if (off && off != with(true)) switches_.emplace_back(name);
  }
  if (source.find(kEffortVariable) != source.npos) words_ = known_words(source, trial);
}

jinja::Variables EffortSpelling::variables(ReasoningEffort effort) const {
  const int level = static_cast<int>(effort);
  jinja::Variables variables;
  for (const std::string& name : switches_) variables[name] = jinja::Value::boolean(level > 0);
  // Some thinking never rounds down to none, and a tie goes to the higher level.
  const auto nearest = std::ranges::min_element(words_, {}, [&](const Word& word) {
    return std::tuple(level > 0 && word.level == 0, std::abs(word.level - level), -word.level);
  });
  if (nearest == words_.end()) return variables;
  const bool agrees = (nearest->level > 0) == (level > 0);
  if (agrees || (level == 0 && switches_.empty())) {
    variables[kEffortVariable] = jinja::Value::string(std::string(nearest->text));
  }
  return variables;
}

bool EffortSpelling::can_turn_off() const {
  return !switches_.empty() || (!words_.empty() && words_.front().level == 0);
}

}  // namespace paceline
