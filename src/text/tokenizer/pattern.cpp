#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>
#include <utility>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

using Pcre2Code = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using FoundMatch = FunctionRef<void(std::size_t begin, std::size_t end)>;

std::string pcre2_message(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

Pcre2Code compile_pcre2(const std::string& source, int& status) {
  PCRE2_SIZE offset = 0;
  constexpr std::uint32_t kOptions =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), kOptions,
                        &status, &offset, nullptr),
          pcre2_code_free};
}

/// Rewrites the constructs that Oniguruma and PCRE2 read differently.
class DialectTranslator {
 public:
  explicit DialectTranslator(std::string_view source) : source_(source), rest_(source) {}

  std::string translate() {
    while (!rest_.empty()) {
      if (rest_.size() > 1 && rest_[0] == '\\') {
        escape();
      } else if (class_depth_ > 0) {
        inside_class();
      } else {
        if (rest_.starts_with("}+")) refuse("a repeated interval, {n,m}+");
        if (rest_[0] == '[') ++class_depth_;
        copy(rest_.starts_with("[]") ? 2 : rest_.starts_with("[^]") ? 3 : 1);
      }
    }
    return out_;
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorKind::bad_model, "the regex {} uses {}, which is not supported",
         quote_for_error(source_), what);
  }

  void copy(std::size_t count) { replace(count, rest_.substr(0, count)); }

  void replace(std::size_t count, std::string_view with) {
    out_ += with;
    rest_.remove_prefix(count);
  }

  /// A class nested in another only adds its members.
  void inside_class() {
    if (rest_.starts_with("&&") || rest_.starts_with("[^")) refuse("set operations in a class");
    if (rest_.starts_with("[:")) refuse("a POSIX class");
    if (rest_[0] == '[') {
      ++class_depth_;
      replace(1, "");
    } else if (rest_[0] == ']') {
      replace(1, --class_depth_ == 0 ? "]" : "");
    } else {
      copy(1);
    }
  }

  void escape() {
    constexpr std::string_view kWord = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
    constexpr std::string_view kAlsoOutsideClasses = "²³¹¼½¾";  // A quirk of Oniguruma's.
    const char letter = rest_[1];
    const bool has_braces = rest_.substr(2).starts_with('{') && rest_.find('}') != rest_.npos;
    if (letter == 's' || letter == 'S') {
      replace(2, letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})");
    } else if ((letter == 'w' || letter == 'W') && class_depth_ == 0) {
      replace(2, fmt::format("[{}{}{}]", letter == 'W' ? "^" : "", kWord, kAlsoOutsideClasses));
    } else if (letter == 'w') {
      replace(2, kWord);
    } else if (letter == 'W' || letter == 'h' || letter == 'H') {
      refuse(rest_.substr(0, 2));
    } else if (letter == 'v') {
      replace(2, R"(\x0B)");
    } else if (letter == 'u' && rest_.size() >= 6) {
      replace(6, fmt::format(R"(\x{{{}}})", rest_.substr(2, 4)));
    } else if ((letter == 'p' || letter == 'P') && has_braces) {
      property();
    } else {
      copy(letter == 'x' && has_braces ? rest_.find('}') + 1 : 2);
    }
  }

  /// To PCRE2 a bare script name also takes in what the script shares with others, such as 。
  void property() {
    const std::size_t size = rest_.find('}') + 1;
    const std::string script =
        fmt::format("{}sc={}", rest_.substr(0, 3), rest_.substr(3, size - 3));
    int status = 0;
    replace(size, compile_pcre2(script, status) ? script : rest_.substr(0, size));
  }

  std::string_view source_;
  std::string_view rest_;
  std::string out_;
  int class_depth_ = 0;
};

void find_regex(const pcre2_code* code, std::string_view text, FoundMatch found) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  std::size_t last_end = text.npos;
  for (std::size_t at = 0; at < text.size();) {
    // Checking the UTF-8 again at every match would take quadratic time.
    const auto search = [&](std::uint32_t options) {
      return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                         options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    };
    int status = search(0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);  // Uses the heap.
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      fail(ErrorKind::invalid_argument, "the tokenizer's regex cannot split this text: {}",
           pcre2_message(status));
    }
    const bool is_empty = span[0] == span[1];
    if (!is_empty || span[1] != last_end) found(span[0], span[1]);
    at = last_end = span[1];
    if (is_empty && at < text.size()) at += character_at(text, at).size;
  }
}

}  // namespace

struct Pattern::Compiled {
  Pcre2Code code;
};

Pattern Pattern::literal(std::string text) {
  if (text.empty()) fail(ErrorKind::bad_model, "a pattern is the empty string");
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  int status = 0;
  Pcre2Code code = compile_pcre2(DialectTranslator(source).translate(), status);
  if (!code) {
    fail(ErrorKind::bad_model, "the regex {} does not compile: {}", quote_for_error(source),
         pcre2_message(status));
  }
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where it fails, PCRE2 interprets.
  Pattern pattern;
  pattern.regex_ = std::make_shared<const Compiled>(Compiled{std::move(code)});
  return pattern;
}

void Pattern::partition(std::string_view text, Visit visit) const {
  std::size_t done = 0;
  const auto found = [&](std::size_t begin, std::size_t end) {
    if (begin > done) visit(done, begin, false);
    visit(begin, end, true);
    done = end;
  };
  if (regex_) {
    find_regex(regex_->code.get(), text, found);
  } else {
    for (auto at = text.find(literal_); at != text.npos; at = text.find(literal_, done)) {
      found(at, at + literal_.size());
    }
  }
  if (done < text.size()) visit(done, text.size(), false);
}

}  // namespace paceline
