#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "support/error.h"

namespace paceline {

/// Reads a file's little-endian fields in order, and throws rather than run past the end.
class ByteCursor {
 public:
  /// Errors call the file `name`, which must outlive the cursor.
  ByteCursor(std::string_view bytes, const std::string& name) : rest_(bytes), name_(&name) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail(ErrorKind::bad_model, "{} is cut short or damaged", *name_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  ByteCursor& skip(std::uint64_t count) {
    take(count);
    return *this;
  }

  template <class Number>
  Number read() {
    Number value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

 private:
  std::string_view rest_;
  const std::string* name_;
};

}  // namespace paceline
