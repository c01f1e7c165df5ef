// For the Python tests. Each line of input is {"schema", "regex" or "tag": ..., "texts": [...],
// "samples": N}. Its answer says which texts the masks let through, and gives N random outputs that
// they do.

#include <iostream>
#include <nlohmann/json.hpp>

#include "grammar/spelling.h"

namespace paceline::test {
namespace {

using nlohmann::ordered_json;

ordered_json answer(const ordered_json& question) {
  Constraint constraint{.kind = Constraint::Kind::json_schema};
  if (question.contains("regex")) {
    constraint = {.kind = Constraint::Kind::regex, .source = question["regex"]};
  } else if (question.contains("tag")) {
    constraint = {.kind = Constraint::Kind::structural_tag, .source = question["tag"].dump()};
  } else {
    constraint.source = question["schema"].dump();
  }
  try {
    const auto grammar = byte_compiler().compile(constraint);
    std::vector<bool> passes;
    for (const std::string text : question["texts"]) passes.push_back(lets_through(*grammar, text));
    std::vector<std::string> samples;
    for (int seed = 0; seed < question["samples"].get<int>(); ++seed) {
      if (const auto text = random_output(*grammar, seed)) samples.push_back(*text);
    }
    return {{"passes", passes}, {"samples", samples}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace paceline::test

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << paceline::test::answer(nlohmann::ordered_json::parse(line)) << '\n';
  }
}
