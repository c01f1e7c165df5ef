#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "support/unicode.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

bool is_ascii_digit(char32_t code) { return code >= '0' && code <= '9'; }
bool is_number_part(char32_t code) { return is_ascii_digit(code) || code == '_'; }

/// Every line ends in \n, and the last in nothing.
std::string normalize_lines(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

/// Resolves the escape after a backslash, and returns its size.
std::size_t unescape(std::string_view rest, std::string& out) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (rest[0] == '\n') return 1;
  if (const std::size_t i = kLetters.find(rest[0]); i != kLetters.npos) {
    out += kMeanings[i];
    return 1;
  }
  const std::size_t hex_digits = rest[0] == 'x' ? 2 : rest[0] == 'u' ? 4 : rest[0] == 'U' ? 8 : 0;
  const std::string_view digits = hex_digits > 0 ? rest.substr(1, hex_digits) : rest.substr(0, 3);
  std::uint32_t code = 0;
  const char* end =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, hex_digits > 0 ? 16 : 8)
          .ptr;
  const std::size_t size = end - rest.data();
  const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  if (hex_digits > 0 && (size != hex_digits + 1 || !is_character)) {
    reject("the escape {} is not a character", quote_for_error(rest.substr(0, hex_digits + 1)));
  }
  append_utf8(size == 0 ? '\\' : code, out);  // An unknown escape keeps its backslash.
  return size;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(normalize_lines(source)), line_(line) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      const std::size_t open = find_opening();
      text_until(open);
      if (open == source_.size()) break;
      if (source_[open + 1] == '#') {
        comment();
      } else if (const auto end = find_bare_tag(open, "raw")) {
        raw_block(*end);
      } else {
        code();
      }
    }
    tokens_.push_back({Token::Kind::end, "", line_});
    return std::move(tokens_);
  }

 private:
  std::string_view from(std::size_t offset) const {
    return std::string_view(source_).substr(std::min(offset, source_.size()));
  }
  char byte_at(std::size_t offset) const {
    return offset < source_.size() ? source_[offset] : '\0';
  }
  bool has_sign_at(std::size_t offset) const {
    return byte_at(offset) == '-' || byte_at(offset) == '+';
  }
  std::size_t after_spaces(std::size_t offset) const {
    return skip_forward(source_, offset, is_python_space);
  }

  void move_to(std::size_t offset) {
    const std::string_view passed = from(at_).substr(0, offset - at_);
    line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
    at_ = offset;
  }

  void add_until(Token::Kind kind, std::size_t end) {
    tokens_.push_back({kind, source_.substr(at_, end - at_), line_});
    move_to(end);
  }

  std::size_t find_opening() const {
    for (auto at = source_.find('{', at_); at != source_.npos; at = source_.find('{', at + 1)) {
      const char next = byte_at(at + 1);
      if (next == '{' || next == '%' || next == '#') return at;
    }
    return source_.size();
  }

  /// Adds the text before a tag, less the white space that the tag takes.
  void text_until(std::size_t open) {
    std::string_view text = from(at_).substr(0, open - at_);
    const std::size_t spaces = skip_backward(text, text.size(), is_python_space);
    if (byte_at(open + 2) == '-') {
      text = text.substr(0, spaces);
    } else if (open < source_.size() && byte_at(open + 1) != '{' && byte_at(open + 2) != '+') {
      const std::size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && spaces <= line_start) text = text.substr(0, line_start);
    }
    if (!text.empty()) tokens_.push_back({Token::Kind::text, std::string(text), line_});
    move_to(open);
  }

  /// Moves past a closing that ends at `end`, and past the white space that it takes.
  void close(std::size_t end, char sign, bool trims_newline) {
    if (sign == '-') return move_to(after_spaces(end));
    move_to(trims_newline && sign != '+' && byte_at(end) == '\n' ? end + 1 : end);
  }

  void comment() {
    const std::size_t body = at_ + (has_sign_at(at_ + 2) ? 3 : 2);
    const std::size_t end = source_.find("#}", body);
    if (end == source_.npos) reject("a comment is not closed");
    close(end + 2, end > body ? source_[end - 1] : '\0', true);
  }

  /// The end of `{% name %}`, if that is what starts at `open`.
  std::optional<std::size_t> find_bare_tag(std::size_t open, std::string_view name) const {
    std::size_t at = after_spaces(open + (has_sign_at(open + 2) ? 3 : 2));
    if (source_[open + 1] != '%' || !from(at).starts_with(name)) return std::nullopt;
    at = after_spaces(at + name.size());
    if (has_sign_at(at)) ++at;
    return from(at).starts_with("%}") ? std::optional(at + 2) : std::nullopt;
  }

  void raw_block(std::size_t body) {
    close(body, source_[body - 3], false);
    for (auto at = source_.find("{%", at_); at != source_.npos; at = source_.find("{%", at + 2)) {
      if (const auto end = find_bare_tag(at, "endraw")) {
        text_until(at);
        return close(*end, source_[*end - 3], true);
      }
    }
    reject("a raw block is not closed");
  }

  void code() {
    const bool is_tag = source_[at_ + 1] == '%';
    const std::string_view closing = is_tag ? "%}" : "}}";
    add_until(is_tag ? Token::Kind::tag_open : Token::Kind::print_open, at_ + 2);
    if (has_sign_at(at_)) ++at_;
    int braces = 0;  // The }} that ends two dicts does not end the tag.
    while (true) {
      move_to(after_spaces(at_));
      if (at_ == source_.size()) reject("expected `{}`, but the template ends", closing);
      const std::size_t end = at_ + (has_sign_at(at_) ? 1 : 0);
      if (braces == 0 && from(end).starts_with(closing)) {
        tokens_.push_back({Token::Kind::close, std::string(closing), line_});
        return close(end + 2, source_[at_], is_tag);
      }
      braces += source_[at_] == '{' ? 1 : source_[at_] == '}' ? -1 : 0;
      code_token();
    }
  }

  void code_token() {
    const Character first = character_at(source_, at_);
    if (first.code == '"' || first.code == '\'') return string();
    if (is_ascii_digit(first.code)) return number();
    if (is_word_character(first.code)) {
      return add_until(Token::Kind::name, skip_forward(source_, at_, is_word_character));
    }
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (from(at_).starts_with(symbol)) return add_until(Token::Kind::symbol, at_ + 2);
    }
    add_until(Token::Kind::symbol, at_ + first.size);
  }

  void number() {
    const auto digits_at = [&](std::size_t at) { return is_ascii_digit(byte_at(at)); };
    const std::size_t whole = skip_forward(source_, at_, is_number_part);
    std::size_t end = whole;
    if (source_[at_ - 1] != '.') {  // `a.0.1` is two lookups.
      if (byte_at(end) == '.' && digits_at(end + 1)) {
        end = skip_forward(source_, end + 1, is_number_part);
      }
      const std::size_t exponent = end + (has_sign_at(end + 1) ? 2 : 1);
      if ((byte_at(end) == 'e' || byte_at(end) == 'E') && digits_at(exponent)) {
        end = skip_forward(source_, exponent, is_number_part);
      }
    }
    if (end > whole) return add_until(Token::Kind::real, end);
    const bool has_base =
        source_[at_] == '0' && std::string_view("xXoObB").find(byte_at(at_ + 1)) != source_.npos;
    add_until(Token::Kind::integer, has_base ? skip_forward(source_, at_, is_word_character) : end);
  }

  void string() {
    std::string text;
    std::size_t at = at_ + 1;
    while (byte_at(at) != source_[at_]) {
      if (at + 1 >= source_.size()) reject("a string is not closed");
      const char byte = source_[at++];
      if (byte == '\\') {
        at += unescape(from(at), text);
      } else {
        text += byte;
      }
    }
    tokens_.push_back({Token::Kind::string, std::move(text), line_});
    move_to(at + 1);
  }

  std::string source_;
  std::size_t at_ = 0;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source, int& line) { return Lexer(source, line).run(); }

}  // namespace paceline::jinja
