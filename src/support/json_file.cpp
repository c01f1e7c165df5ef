#include "support/json_file.h"

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

/// Builds a value from the parser's events. The library's own builder has no depth limit, and
/// searches an ordered object at every key, which takes many seconds on a vocabulary.
class JsonBuilder final : public nlohmann::json_sax<Json> {
 public:
  Json take() { return std::move(open_.front().values.front()); }
  const std::string& problem() const { return problem_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }
  bool start_object(std::size_t /*size*/) override { return open(); }

  bool key(string_t& key) override {
    open_.back().keys.push_back(key);
    return true;
  }

  bool end_object() override {
    Container container = close();
    Json::object_t members;
    members.reserve(container.keys.size());
    // As in Python, a repeated key keeps its first place and its last value.
    std::unordered_map<std::string_view, Json*> seen;
    for (std::size_t i = 0; i < container.keys.size(); ++i) {
      Json*& value = seen[container.keys[i]];
      if (value == nullptr) value = &members.emplace_back(container.keys[i], nullptr).second;
      *value = std::move(container.values[i]);
    }
    return add(std::move(members));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // Drop the library's error code, and its quote of the input, which may be long or not UTF-8.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    problem_ = message.substr(0, std::min<std::size_t>(message.find("; last read"), 200));
    return false;
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kMaxJsonDepth) {
      problem_ = fmt::format("it is nested more than {} levels deep", kMaxJsonDepth);
      return false;
    }
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::vector<Container> open_{1};  ///< The first receives the whole value.
  std::string problem_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view name, ErrorKind on_failure) {
  JsonBuilder builder;
  if (!Json::sax_parse(text, &builder)) {
    fail(on_failure, "{} is not valid JSON: {}", name, builder.problem());
  }
  return builder.take();
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json_object(read_file(path), path.native());
}

Json parse_json_object(std::string_view text, std::string_view name) {
  Json json = parse_json(text, name);
  if (!json.is_object()) {
    fail(ErrorKind::bad_model, "{} must hold a JSON object, not {}", name, json.type_name());
  }
  return json;
}

}  // namespace paceline
