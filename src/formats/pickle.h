#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/byte_cursor.h"

namespace paceline {

/// A Python pickle as plain data. Nothing is imported or called: a call stays a description of
/// one. Only what a dictionary of tensors needs is understood.
class Pickle {
 public:
  static constexpr std::size_t kMaxBytes = 1 << 20;

  struct Value {
    enum class Kind {
      none,
      integer,
      text,
      global,      ///< `text` is its module, a dot and its name.
      tuple,       ///< With `items`.
      dictionary,  ///< `items` are keys and values in turn.
      call,        ///< `text` is the callee, and `items` the arguments.
      reference,   ///< To something outside the pickle, which `items` describe.
    };

    Kind kind = Kind::none;
    std::int64_t integer = 0;
    std::string text;
    std::vector<const Value*> items;  ///< They may form cycles.
  };

  /// Errors call the file `name`.
  Pickle(std::string_view bytes, const std::string& name);

  const Value& root() const { return *root_; }

 private:
  void obey(unsigned char opcode, ByteCursor& input);
  void push(Value value);
  void push_text(std::string_view text);
  void push_global(std::string_view module, std::string_view name);
  void push_call();
  Value& top();
  std::vector<const Value*> pop(std::size_t count);
  std::vector<const Value*> pop_to_mark();
  void set_items(const std::vector<const Value*>& items);
  void recall(std::uint32_t key);
  [[noreturn]] void refuse(const std::string& what) const;

  std::string name_;
  std::deque<Value> values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint32_t, Value*> memo_;
  const Value* root_ = nullptr;
};

}  // namespace paceline
