#pragma once

#include "error_message.h"
#include "grammar/spelling.h"

namespace paceline::test {

inline Constraint schema(std::string text) {
  return {Constraint::Kind::json_schema, std::move(text)};
}
inline Constraint regex(std::string text) { return {Constraint::Kind::regex, std::move(text)}; }
inline Constraint tag(std::string text) {
  return {Constraint::Kind::structural_tag, std::move(text)};
}

inline bool passes(const Constraint& constraint, std::string_view text) {
  return lets_through(*byte_compiler().compile(constraint), text);
}

inline std::size_t count_states(const Constraint& constraint) {
  return byte_compiler().compile(constraint)->dfa().states.size();
}

inline std::string refusal(const Constraint& constraint) {
  return error_message(ErrorKind::invalid_argument, [&] { byte_compiler().compile(constraint); });
}

inline std::string times(int count, const std::string& text) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace paceline::test
