#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "paceline/types.h"

// An option is a member of a public struct and a row of that struct's table. Its flag, JSON field,
// Python argument, range check, help and line in the manual all come from the row.

namespace paceline {

enum class OptionType {
  boolean,       ///< Its flag is `--name`, or `--no-name` if it is on by default.
  integer,       ///< Of 32 bits.
  number,        ///< A float.
  seed,          ///< Any signed or unsigned 64-bit integer, as its bits.
  size,          ///< Bytes, which may be written as "2GiB".
  word,          ///< An enumeration, whose value is a place among `words`.
  text,          ///< Any string, or one of `words` if there are any.
  file_text,     ///< A string whose flag names the file that holds it.
  texts,         ///< Strings. Its flag may be repeated.
  names,         ///< Strings. Its flag takes them with commas between.
  token_ids,     ///< Has no flag.
  token_biases,  ///< A number for each of some token ids. Has no flag.
};

/// Any option's value, or nothing for one that is unset.
using OptionValue =
    std::variant<std::monostate, bool, std::int64_t, std::uint64_t, float, std::string,
                 std::vector<std::string>, std::vector<TokenId>, std::map<TokenId, float>>;

inline constexpr int kNoLimit = std::numeric_limits<int>::max();

/// Both ends are allowed.
struct OptionRange {
  double low;
  double high;
};

struct OptionSpec {
  std::string_view name;
  /// Others' spellings, for a JSON body and the keywords of Python's `LLM`. Spare ones are empty.
  std::array<std::string_view, 2> aliases = {};
  OptionType type;
  /// Of a number, of each bias, or of each text's length in bytes.
  std::optional<OptionRange> range = {};
  int max_entries = kNoLimit;
  std::span<const std::string_view> words = {};  ///< In the order of the enumerators.
  std::string_view default_text = {};  ///< What happens while it is unset. Otherwise left out.
  std::string_view help;               ///< A phrase, short enough for `--help`.
  std::string_view details = {};       ///< Further sentences for the manual, in Markdown.
  std::string_view topic;              ///< Which of the manual's tables lists it.
  bool has_flag = true;
  bool has_field = true;  ///< False where OpenAI's API has a form of its own for it.
};

/// Reads and writes one member of an `Owner`, whatever its type.
template <class Owner>
struct OptionMember {
  OptionValue (*get)(const Owner&);
  void (*set)(Owner&, OptionValue);
};

template <class Owner>
struct OptionRow {
  OptionMember<Owner> member;
  OptionSpec spec;
};

template <class Owner>
using OptionTable = std::span<const OptionRow<Owner>>;

namespace detail {

template <class T>
using HeldAs = std::conditional_t<std::is_enum_v<T> || std::is_same_v<T, int>, std::int64_t, T>;

template <class T>
OptionValue to_value(const T& member) {
  return static_cast<HeldAs<T>>(member);
}

template <class T>
OptionValue to_value(const std::optional<T>& member) {
  return member ? to_value(*member) : OptionValue();
}

template <class T>
void assign(T& member, OptionValue value) {
  member = static_cast<T>(std::get<HeldAs<T>>(std::move(value)));
}

template <class T>
void assign(std::optional<T>& member, OptionValue value) {
  assign(member.emplace(), std::move(value));
}

template <class Owner, class T>
Owner owner_of(T Owner::*);

}  // namespace detail

/// As in `member<&SamplingParams::top_k>()`.
template <auto Pointer, class Owner = decltype(detail::owner_of(Pointer))>
constexpr OptionMember<Owner> member() {
  return {
      [](const Owner& owner) { return detail::to_value(owner.*Pointer); },
      [](Owner& owner, OptionValue value) { detail::assign(owner.*Pointer, std::move(value)); }};
}

}  // namespace paceline
