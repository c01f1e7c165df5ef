#include "chat/arguments.h"

#include <fmt/core.h>

#include <utility>

#include "chat/argument_types.h"
#include "chat/markers.h"

namespace paceline::chat {
namespace {

using Leftover = std::optional<std::string>;

void append_escaped(std::string_view text, std::string& json) {
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      json += {'\\', c};
    } else if (c == '\n') {
      json += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
}

void append_quoted(std::string_view text, std::string& json) {
  json += '"';
  append_escaped(text, json);
  json += '"';
}

/// Copies raw text into a JSON string, less what may be the start of `end`, which stays in `held`.
/// Returns whether `end` has come, and the string is closed.
bool take_raw_text(char c, std::string_view end, std::string& held, std::string& json) {
  for (held += c; !end.starts_with(held); held.erase(0, 1)) append_escaped({held.data(), 1}, json);
  if (held != end) return false;
  held.clear();
  json += '"';
  return true;
}

/// Follows strings and brackets, which is enough to see where JSON ends.
class JsonReader final : public ArgumentReader {
 public:
  Leftover take(char c, std::string& json) override {
    if (depth_ == 0 && c != '{') return is_blank(c) ? Leftover() : std::string(1, c);
    json += c;
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
      return std::nullopt;
    }
    in_string_ = c == '"';
    if (c == '{' || c == '[') ++depth_;
    if (c == '}' || c == ']') --depth_;
    return depth_ == 0 ? Leftover("") : std::nullopt;
  }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

/// Python's and Gemma's literals have JSON's shape, with other quotes, bare keys and other words.
class LiteralReader final : public ArgumentReader {
 public:
  /// Without a `raw_quote` it reads Python, from after the opening parenthesis.
  explicit LiteralReader(std::string_view raw_quote) : raw_quote_(raw_quote) {}

  Leftover take(char c, std::string& json) override {
    if (brackets_.empty() && is_python()) open('{', json);
    if (brackets_.empty() && c != '{') return is_blank(c) ? Leftover() : std::string(1, c);
    if (quote_ == 0) {
      take_outside_string(c, json);
    } else if (is_python()) {
      take_in_python_string(c, json);
    } else if (take_raw_text(c, raw_quote_, word_, json)) {
      quote_ = 0;
    }
    return brackets_.empty() ? Leftover("") : std::nullopt;
  }

 private:
  bool is_python() const { return raw_quote_.empty(); }

  void take_outside_string(char c, std::string& json) {
    const bool in_bare_key = expects_key_ && !word_.empty();
    if (expects_key_ && c == (is_python() && brackets_.size() == 1 ? '=' : ':')) {
      if (in_bare_key) append_quoted(take_word(), json);
      json += ':';
      expects_key_ = false;
    } else if (!in_bare_key && (c == '{' || c == '[')) {
      open(c, json);
    } else if (!in_bare_key && std::string_view(",]})").find(c) != std::string_view::npos) {
      end_value(c, json);
    } else if (!word_.empty() || !is_blank(c)) {
      word_ += c;
      if (is_python() ? word_ != "'" && word_ != "\"" : word_ != raw_quote_) return;
      word_.clear();
      quote_ = c;
      json += '"';
    }
  }

  void take_in_python_string(char c, std::string& json) {
    if (std::exchange(escaped_, false)) {
      const bool is_jsons = std::string_view("\"\\/bfnrtu").find(c) != std::string_view::npos;
      if (c != '\'') json += is_jsons ? "\\" : "\\\\";
      json += c;
    } else if (c == '\\') {
      escaped_ = true;
    } else if (c == quote_) {
      quote_ = 0;
      json += '"';
    } else {
      append_escaped({&c, 1}, json);
    }
  }

  void open(char bracket, std::string& json) {
    json += bracket;
    brackets_ += bracket;
    expects_key_ = bracket == '{';
  }

  void end_value(char c, std::string& json) {
    const std::string word = take_word();
    json += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
    const bool in_object = brackets_.back() == '{';
    json += c == ',' ? ',' : in_object ? '}' : ']';
    expects_key_ = c == ',' && in_object;
    if (c != ',') brackets_.pop_back();
  }

  std::string take_word() {
    word_.erase(word_.find_last_not_of(kBlanks) + 1);
    return std::exchange(word_, {});
  }

  std::string_view raw_quote_;
  std::string brackets_;  ///< Those that are open.
  std::string word_;
  char quote_ = 0;  ///< Set inside a string.
  bool escaped_ = false;
  bool expects_key_ = false;
};

/// As JSON, if `text` is one literal of JSON or of Python. Otherwise empty.
std::string literal_as_json(const std::string& text) {
  LiteralReader reader("");
  std::string json;
  const std::string call = "v=" + text + ")";
  std::size_t taken = 0;
  while (taken < call.size() && !reader.take(call[taken], json)) ++taken;
  constexpr std::size_t kHead = std::string_view(R"({"v":)").size();
  if (taken + 1 != call.size()) return {};
  return json.substr(kHead, json.size() - kHead - 1);
}

class TagReader final : public ArgumentReader {
 public:
  TagReader(const ArgumentSyntax& syntax, const Tool& tool)
      : syntax_(syntax), parameters_(parse_json(tool.parameters, "parameters")) {}

  Leftover take(char c, std::string& json) override {
    switch (state_) {
      case State::between:
        return take_between_members(c, json);
      case State::key:
        if ((held_ += c).ends_with(syntax_.before_value)) end_key(json);
        break;
      case State::opening:
        take_at_opening(c, json);
        break;
      case State::string:
        if (take_raw_text(c, string_end_, held_, json)) state_ = State::between;
        break;
      case State::value:
        if ((held_ += c).ends_with(syntax_.after_value)) end_value(json);
    }
    return std::nullopt;
  }

 private:
  enum class State {
    between,
    key,
    opening,  ///< Of a value, which may be a quote.
    string,   ///< A value that can be passed on as it comes.
    value,    ///< One whose type shows only at its end.
  };

  Leftover take_between_members(char c, std::string& json) {
    if (held_.empty() && is_blank(c)) return std::nullopt;
    if (!syntax_.before_key.starts_with(held_ += c)) {
      json += has_member_ ? "}" : "{}";
      return held_;
    }
    if (held_ != syntax_.before_key) return std::nullopt;
    held_.clear();
    state_ = State::key;
    return std::nullopt;
  }

  void end_key(std::string& json) {
    key_ = held_.substr(0, held_.size() - syntax_.before_value.size());
    held_.clear();
    json += std::exchange(has_member_, true) ? ',' : '{';
    append_quoted(key_, json);
    json += ':';
    state_ = State::opening;
  }

  void take_at_opening(char c, std::string& json) {
    const bool is_quoted = (held_ += c) == syntax_.open_quote;
    if (!is_quoted && syntax_.open_quote.starts_with(held_)) return;
    const std::string begun = std::exchange(held_, {});
    state_ = is_quoted || is_always_string(parameters_, key_) ? State::string : State::value;
    if (state_ == State::string) json += '"';
    string_end_ = (is_quoted ? syntax_.close_quote : "") + syntax_.after_value;
    if (is_quoted) return;
    for (const char own : begun) take(own, json);
  }

  void end_value(std::string& json) {
    const std::string text = held_.substr(0, held_.size() - syntax_.after_value.size());
    const std::string literal = literal_as_json(text);
    const bool may_be_text = may_have_value(parameters_, key_, text);
    // The delimiter may stand in a string of a list or an object.
    if (literal.empty() && !may_be_text && text.find_first_of("[{") == 0) return;
    if (is_meant_as(literal, may_be_text)) {
      json += literal;
    } else {
      append_quoted(text, json);
    }
    held_.clear();
    state_ = State::between;
  }

  bool is_meant_as(const std::string& literal, bool may_be_text) const {
    try {
      const Json value = parse_json(literal, "an argument");
      return !value.is_string() && (!may_be_text || may_have_value(parameters_, key_, value));
    } catch (const Error&) {
      return false;
    }
  }

  const ArgumentSyntax& syntax_;
  const Json parameters_;
  State state_ = State::between;
  std::string held_;
  std::string key_;
  std::string string_end_;
  bool has_member_ = false;
};

}  // namespace

std::unique_ptr<ArgumentReader> make_argument_reader(const ArgumentSyntax& syntax,
                                                     const Tool& tool) {
  if (syntax.style == ArgumentSyntax::Style::json) return std::make_unique<JsonReader>();
  if (syntax.style == ArgumentSyntax::Style::tags) return std::make_unique<TagReader>(syntax, tool);
  return std::make_unique<LiteralReader>(syntax.close_quote);
}

}  // namespace paceline::chat
