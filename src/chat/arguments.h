#pragma once

#include <memory>
#include <optional>
#include <string>

#include "chat/conversation.h"
#include "chat/formats.h"

namespace paceline::chat {

/// Turns one call's arguments, in any style, into JSON as they come.
class ArgumentReader {
 public:
  virtual ~ArgumentReader() = default;

  /// Appends to `json` what is now certain. Once the arguments have ended, returns the bytes that
  /// it took and that were not theirs.
  virtual std::optional<std::string> take(char c, std::string& json) = 0;
};

/// The syntax must outlive the reader.
std::unique_ptr<ArgumentReader> make_argument_reader(const ArgumentSyntax& syntax,
                                                     const Tool& tool);

}  // namespace paceline::chat
