#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/request.h"

namespace paceline::batch {

/// A prompt in which `{Column}` stands for a row's cell. `{{Column}}` is the text "{Column}", and
/// braces around anything with a quote or a line break, such as an example of JSON, are just text.
class RowPrompt {
 public:
  explicit RowPrompt(std::string_view source);

  /// In order, with repeats.
  const std::vector<std::string>& columns() const { return columns_; }
  /// `cells` has one for each of `columns`. Nothing in them is looked at for braces.
  std::string fill(std::span<const std::string> cells) const;

 private:
  std::vector<std::string> texts_{1};  ///< Before, between and after the columns.
  std::vector<std::string> columns_;
};

/// The chat that asks about one row.
class RowQuestion {
 public:
  /// `rule` says what form an answer must have, or is empty.
  RowQuestion(std::string_view prompt, const std::optional<std::string>& system, std::string rule);

  const std::vector<std::string>& columns() const { return prompt_.columns(); }
  /// `cells` has one for each of `columns`.
  Chat ask(std::span<const std::string> cells) const;

 private:
  RowPrompt prompt_;
  std::optional<std::string> system_;
  std::string rule_;
};

/// With "\n" for every line end, since the system that saved a file must not change the answers.
std::string with_plain_newlines(std::string_view text);

}  // namespace paceline::batch
