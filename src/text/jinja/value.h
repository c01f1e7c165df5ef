#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.h"
#include "text/marked_text.h"

namespace paceline::jinja {

inline constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxItems = 1'000'000;
/// Printing, comparing and freeing a value all recurse.
inline constexpr int kMaxValueDepth = 200;

/// Ends parsing or rendering. The caller adds the line.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

class Context;
class Object;
class Value;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

/// A Python value as a template sees it. Copies share their contents, which never change; only an
/// Object has state.
class Value {
 public:
  enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    generator,  ///< What `map` and `select` give: like a list, but true even when empty.
    dict,
    object,
  };

  Value() = default;
  /// `why` is the error for whatever cannot do with an undefined value.
  static Value undefined(std::string why);
  static Value none();
  static Value boolean(bool value);
  static Value integer(std::int64_t value);
  static Value real(double value);
  static Value string(MarkedText text);
  static Value string(std::string_view text);
  /// A string that escapes for HTML whatever is added to it, as the `safe` filter makes.
  static Value markup(MarkedText text);
  static Value list(Items items, Kind kind = Kind::list);
  /// The keys must differ.
  static Value dict(Entries entries);
  /// `depth` is that of the deepest value that the object holds.
  static Value object(std::shared_ptr<Object> object, int depth = 0);

  Kind kind() const { return kind_; }
  int depth() const { return depth_; }
  std::string_view type_name() const;
  bool is_undefined() const { return kind_ == Kind::undefined; }
  bool is_none() const { return kind_ == Kind::none; }
  /// Neither undefined nor none.
  bool is_given() const { return kind_ > Kind::none; }
  /// As in Python, a boolean is a whole number.
  bool is_whole() const { return kind_ == Kind::boolean || kind_ == Kind::integer; }
  bool is_number() const { return is_whole() || kind_ == Kind::real; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_markup() const { return is_markup_; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_dict() const { return kind_ == Kind::dict; }
  bool is_object() const { return kind_ == Kind::object; }
  bool truthy() const;

  // Each throws for a value of another kind.
  std::int64_t as_integer() const;
  double as_real() const;
  const MarkedText& as_text() const;
  const std::string& as_string() const { return as_text().str(); }
  const Items& as_items() const;
  const Entries& as_entries() const;
  Object& as_object() const;
  void require_defined() const;
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  Value(Kind kind, std::shared_ptr<void> contents, int depth);

  Kind kind_ = Kind::undefined;
  bool is_markup_ = false;
  int depth_ = 0;
  std::int64_t bits_ = 0;
  std::shared_ptr<void> contents_;
};

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string, Value>> named;
};

/// A function, a macro, a loop or a namespace.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  /// Undefined if there is none.
  virtual Value attribute(std::string_view /*name*/) { return {}; }
  virtual void assign(std::string_view name, const Value& value);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments, Context& context);
};

void require_text_size(std::size_t bytes);
void require_item_count(std::size_t count);

/// Builds a string, and fails as soon as it passes the limit.
class TextBuilder {
 public:
  void add(std::string_view text, bool from_user = false);
  void add(const MarkedText& text) { add(text, 0, text.size()); }
  void add(const MarkedText& text, std::size_t begin, std::size_t end);
  void repeat(const MarkedText& text, std::int64_t count);
  MarkedText take() { return std::move(text_); }
  Value finish() { return Value::string(take()); }

 private:
  MarkedText text_;
};

}  // namespace paceline::jinja
