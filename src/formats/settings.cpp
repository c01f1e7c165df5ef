#include "formats/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/gguf/rope.h"
#include "formats/json_fields.h"
#include "formats/size_limits.h"
#include "support/error.h"

namespace paceline {

std::optional<bool> Settings::boolean(Key key) const {
  if (!is_named(key)) return std::nullopt;
  return is_gguf() ? gguf_->first().boolean(prefix_ + key.gguf) : json_->boolean(key.json);
}

std::optional<int> Settings::integer(Key key, int least, int most) const {
  if (!is_named(key)) return std::nullopt;
  return is_gguf() ? gguf_->first().integer(prefix_ + key.gguf, least, most)
                   : json_->integer(key.json, least, most);
}

std::optional<double> Settings::number(Key key, double least, double most) const {
  if (!is_named(key)) return std::nullopt;
  return is_gguf() ? gguf_->first().number(prefix_ + key.gguf, least, most)
                   : json_->number(key.json, least, most);
}

std::optional<std::string> Settings::string(Key key) const {
  if (!is_named(key)) return std::nullopt;
  if (!is_gguf()) return json_->string(key.json);
  return std::optional<std::string>(gguf_->first().string(prefix_ + key.gguf));
}

int Settings::size(Key key, int most) const {
  const std::optional<int> value = integer(key, 1, most);
  if (!value) refuse(key, "a whole number");
  return *value;
}

std::optional<float> Settings::scale(Key key) const {
  return number(key, kLeastFactor, kMostFactor);
}

std::optional<int> Settings::size_in(int layer, Key key, int most) const {
  if (!is_named(key)) return std::nullopt;
  if (is_gguf()) {
    const std::vector<double> sizes = numbers(key);
    if (sizes.size() <= 1) return integer(key, 1, most);
    if (layer < std::ssize(sizes) && sizes[layer] >= 1 && sizes[layer] <= most)
      return static_cast<int>(sizes[layer]);
    refuse(key, fmt::format("a size of up to {} for each layer", most));
  }
  const auto layers = json_->object("per_layer_config");
  // The layers' numbers may be padded with zeros.
  for (int digits = 1; layers && digits <= 4; ++digits) {
    const auto own = layers->object(fmt::format("{:0{}}", layer, digits).c_str());
    if (own && own->find(key.json) != nullptr) return own->integer(key.json, 1, most);
  }
  return integer(key, 1, most);
}

std::optional<int> Settings::first_size(Key key, int most) const {
  const std::vector<double> sizes = is_gguf() ? numbers(key) : std::vector<double>();
  const auto first = std::ranges::find_if(sizes, [](double size) { return size != 0; });
  return size_in(static_cast<int>(first - sizes.begin()), key, most);
}

bool Settings::has(Key key) const {
  if (!is_named(key)) return false;
  return is_gguf() ? gguf_->first().has(prefix_ + key.gguf) : json_->find(key.json) != nullptr;
}

std::vector<double> Settings::numbers(Key key) const {
  if (!is_named(key)) return {};
  if (is_gguf()) return gguf_->first().numbers(prefix_ + key.gguf);
  const Json* list = json_->find(key.json);
  if (list == nullptr) return {};
  if (!std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number(); })) {
    refuse(key, "a list of numbers");
  }
  return {list->begin(), list->end()};
}

std::optional<std::vector<bool>> Settings::marks(const char* key, int layers, const char* yes,
                                                 const char* no) const {
  const Json* list = is_gguf() ? nullptr : json_->find(key);
  if (list == nullptr) return std::nullopt;
  const Json values[] = {parse_json(no, key), parse_json(yes, key)};
  std::vector<bool> marked;
  for (int layer = 0; layer < layers; ++layer) {
    if (!list->is_array() || std::ssize(*list) < layers ||
        (list->at(layer) != values[0] && list->at(layer) != values[1])) {
      refuse({key}, fmt::format("a list of {} or {} for each layer", yes, no));
    }
    marked.push_back(list->at(layer) == values[1]);
  }
  return marked;
}

bool Settings::is_unbounded(const char* key) const {
  const Json* range = is_gguf() ? nullptr : json_->find(key);
  if (range == nullptr) return true;
  if (!range->is_array() || range->size() != 2 || range->front() != 0) return false;
  // transformers 5 writes infinity as an object.
  return range->back().is_object() || (range->back().is_number() && range->back() > 1e30);
}

std::vector<std::string> Settings::words(const char* key,
                                         const std::vector<std::string_view>& allowed) const {
  const Json* list = is_gguf() ? nullptr : json_->find(key);
  if (list == nullptr) return {};
  const auto is_allowed = [&](const Json& item) {
    return item.is_string() && std::ranges::count(allowed, item.get<std::string>()) > 0;
  };
  if (!list->is_array() || list->size() > kMaxCount ||
      !std::all_of(list->begin(), list->end(), is_allowed)) {
    refuse({key}, fmt::format("a list with one of {} for each layer", fmt::join(allowed, ", ")));
  }
  return list->get<std::vector<std::string>>();
}

void Settings::refuse(Key key, const std::string& expected) const {
  if (is_gguf()) gguf_->first().refuse(prefix_ + key.gguf, expected);
  json_->refuse(key.json, expected);
}

void Settings::require_usual(Key key, double usual, const std::string& feature) const {
  const std::vector<double> values = numbers(key);
  if (values.empty() || values == std::vector{usual}) return;
  refuse(key, fmt::format("{} ({} is not supported)", usual, feature));
}

std::vector<std::int64_t> Settings::gguf_shape(const std::string& tensor) const {
  return is_gguf() ? gguf_->find(tensor).value_or(TensorView{}).shape : std::vector<std::int64_t>();
}

int Settings::vocabulary() const {
  if (!is_gguf()) return size({"vocab_size"}, kMaxTokens);
  const std::vector<std::int64_t> shape = gguf_shape("token_embd.weight");
  if (shape.empty()) {
    fail(ErrorKind::bad_model, "{} has no {}", gguf_->name(),
         gguf_->empty() ? "weights, only a vocabulary" : "tensor token_embd.weight");
  }
  // A larger one fails the check of its shape.
  return static_cast<int>(std::min<std::int64_t>(shape[0], kMaxTokens));
}

RopeConfig Settings::rope(int head_size, int context) const {
  return is_gguf() ? gguf::read_rope(*gguf_, prefix_, head_size, context)
                   : read_rope(*json_, head_size, context);
}

std::optional<RopeConfig> Settings::window_rope(int head_size, int context,
                                                const RopeConfig& usual) const {
  return is_gguf() ? std::nullopt : read_window_rope(*json_, head_size, context, usual);
}

}  // namespace paceline
