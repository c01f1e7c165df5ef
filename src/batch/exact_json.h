#pragma once

#include <string>
#include <string_view>
#include <vector>

// A parsed number is a double, which turns a 22-digit tracking number into 9.4e+21. So values that
// only pass through a job stay JSON text. Each function takes JSON that is known to be valid.

namespace paceline::batch {

/// On one line and without spaces, with every number spelled as it was.
std::string compact_json(std::string_view json);

struct JsonMember {
  std::string key;
  std::string value;  ///< As `compact_json` gives it.
};

/// An object's members; none for any other value. A repeated key has its last value.
std::vector<JsonMember> json_members(std::string_view json);

/// A string's own text, nothing for a null, and any other value as it is.
std::string cell_text(const std::string& compact);

}  // namespace paceline::batch
