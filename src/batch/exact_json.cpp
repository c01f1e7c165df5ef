#include "batch/exact_json.h"

#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "openai/json.h"

namespace paceline::batch {
namespace {

/// Prints the parser's events again, which is the only place where a number still has its text.
class Reprinter final : public nlohmann::json_sax<openai::Json> {
 public:
  explicit Reprinter(std::string_view json) { openai::Json::sax_parse(json, this); }

  const std::string& text() const { return text_; }
  std::vector<JsonMember> take_members() { return std::move(members_); }

  bool null() override { return value("null"); }
  bool boolean(bool truth) override { return value(truth ? "true" : "false"); }
  bool number_integer(number_integer_t number) override { return value(std::to_string(number)); }
  bool number_unsigned(number_unsigned_t number) override { return value(std::to_string(number)); }
  bool number_float(number_float_t /*rounded*/, const string_t& digits) override {
    return value(digits);
  }
  bool string(string_t& text) override { return value(openai::print_json(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open("["); }
  bool end_array() override { return close("]"); }
  bool start_object(std::size_t /*size*/) override { return open("{"); }
  bool end_object() override { return close("}"); }

  bool key(string_t& name) override {
    append(openai::print_json(name) + ':');
    if (depth_ != 1) return true;
    const auto [place, is_new] = places_.try_emplace(name, members_.size());
    if (is_new) members_.push_back({.key = name});
    open_member_ = place->second;
    value_start_ = text_.size();
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const openai::Json::exception& /*error*/) override {
    return false;
  }

 private:
  void append(std::string_view piece) {
    if (std::exchange(follows_value_, false)) text_ += ',';
    text_ += piece;
  }

  bool value(std::string_view text) {
    append(text);
    follows_value_ = true;
    if (depth_ == 1 && !members_.empty()) members_[open_member_].value = text_.substr(value_start_);
    return true;
  }

  bool open(std::string_view bracket) {
    append(bracket);
    ++depth_;
    return true;
  }

  bool close(std::string_view bracket) {
    --depth_;
    follows_value_ = false;
    return value(bracket);
  }

  std::string text_;
  int depth_ = 0;
  bool follows_value_ = false;
  std::vector<JsonMember> members_;  ///< Of the outermost object.
  std::unordered_map<std::string, std::size_t> places_;
  std::size_t open_member_ = 0;
  std::size_t value_start_ = 0;
};

}  // namespace

std::string compact_json(std::string_view json) { return Reprinter(json).text(); }

std::vector<JsonMember> json_members(std::string_view json) {
  return Reprinter(json).take_members();
}

std::string cell_text(const std::string& compact) {
  if (compact == "null") return {};
  return compact.starts_with('"') ? openai::parse_body(compact).get<std::string>() : compact;
}

}  // namespace paceline::batch
