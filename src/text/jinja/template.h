#pragma once

#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "text/jinja/syntax.h"

namespace paceline::jinja {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20;

using Variables = std::map<std::string, Value, std::less<>>;

/// A parsed template, with the settings of transformers' sandbox. Any thread may render it. Both
/// steps throw an invalid_argument Error that starts with the line.
class Template {
 public:
  explicit Template(std::string_view source);

  /// `now` is the time that `strftime_now` prints, in UTC.
  MarkedText render(const Variables& variables, std::time_t now = 0) const;

 private:
  Body body_;
};

}  // namespace paceline::jinja
