#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/rope_config.h"

namespace paceline {

class JsonFields;
namespace gguf {
class Parts;
}

/// One setting, as config.json and as GGUF call it. Either may have none. GGUF's is without the
/// architecture's name in front.
struct Key {
  const char* json = nullptr;
  const char* gguf = nullptr;
};

/// A model's description, whichever file it is in. A wrong value throws an Error that names the
/// file, the key, what was expected and what was there.
class Settings {
 public:
  // What these are given must outlive the settings.
  explicit Settings(const JsonFields& json) : json_(&json) {}
  Settings(const gguf::Parts& gguf, const std::string& architecture)
      : gguf_(&gguf), prefix_(architecture + ".") {}

  bool is_gguf() const { return gguf_ != nullptr; }

  std::optional<bool> boolean(Key key) const;
  std::optional<int> integer(Key key, int least, int most) const;
  std::optional<double> number(Key key, double least, double most) const;
  std::optional<std::string> string(Key key) const;
  /// A whole number from 1 on, which must be there.
  int size(Key key, int most) const;
  /// A positive number by which something is multiplied or divided.
  std::optional<float> scale(Key key) const;
  /// A size in one layer, where a list in GGUF or per_layer_config may give each its own.
  std::optional<int> size_in(int layer, Key key, int most) const;
  /// A size that GGUF may list for each layer, with 0 for those that have no such part.
  std::optional<int> first_size(Key key, int most) const;
  bool has(Key key) const;
  /// An absent list is empty. GGUF's lone value is a list of one.
  std::vector<double> numbers(Key key) const;
  /// Reads a list in config.json that says `yes` or `no`, as JSON, of each of the layers.
  std::optional<std::vector<bool>> marks(const char* key, int layers, const char* yes,
                                         const char* no) const;
  /// Whether a range in config.json is absent, or has all numbers from 0 on.
  bool is_unbounded(const char* key) const;
  /// A list in config.json of these words alone. An absent list is empty.
  std::vector<std::string> words(const char* key,
                                 const std::vector<std::string_view>& allowed) const;

  [[noreturn]] void refuse(Key key, const std::string& expected) const;
  /// Refuses a number other than `usual`, as asking for a `feature` that is not supported.
  void require_usual(Key key, double usual, const std::string& feature) const;

  /// Some things GGUF says only by having a tensor. Without one, or in config.json, this is empty.
  std::vector<std::int64_t> gguf_shape(const std::string& tensor) const;
  bool layer_has(int layer, const std::string& gguf_tensor) const {
    return !gguf_shape("blk." + std::to_string(layer) + "." + gguf_tensor).empty();
  }
  /// GGUF has no key for it.
  int vocabulary() const;

  RopeConfig rope(int head_size, int context) const;
  /// What the file says of the layers with a window, if it says anything, on top of `usual`.
  std::optional<RopeConfig> window_rope(int head_size, int context, const RopeConfig& usual) const;

 private:
  bool is_named(Key key) const { return (is_gguf() ? key.gguf : key.json) != nullptr; }

  const JsonFields* json_ = nullptr;
  const gguf::Parts* gguf_ = nullptr;
  std::string prefix_;
};

}  // namespace paceline
