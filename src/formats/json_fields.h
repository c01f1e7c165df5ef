#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/json_file.h"

namespace paceline {

/// Checked reading of one object in a model's file. A null counts as absent, and a wrong value
/// throws an Error that names the file, the field, what was expected and what was there.
class JsonFields {
 public:
  /// `where` names the object in messages. The object must outlive this view of it.
  JsonFields(const Json& object, std::string where);

  const std::string& where() const { return where_; }
  const Json* find(const char* key) const;

  std::optional<bool> boolean(const char* key) const;
  std::optional<int> integer(const char* key, int least, int most) const;
  std::optional<double> number(const char* key, double least, double most) const;
  std::optional<std::string> string(const char* key) const;
  std::optional<JsonFields> object(const char* key) const;

  /// Throws for a field that is absent or is not as `expected`.
  [[noreturn]] void refuse(const char* key, const std::string& expected) const;

 private:
  const Json* object_;
  std::string where_;
};

/// Reads a model's config.json, where Python may have written Infinity as a list's last item.
Json read_config_json(const std::filesystem::path& path);

/// The value, if it is a whole number in the range. Python writes some whole numbers as "50.0".
std::optional<std::int64_t> whole_number(const Json& value, std::int64_t least, std::int64_t most);

/// A value as one short line of ASCII, for a message.
std::string excerpt(const Json& value);

}  // namespace paceline
