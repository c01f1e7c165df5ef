#include "grammar/value_syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>

#include "grammar/languages.h"
#include "grammar/lists.h"

namespace paceline::grammar {
namespace {

/// Up to this many distinct items come in any order. It takes a state for each subset of them.
constexpr std::size_t kMaxUnorderedItems = 8;

int with_closer(int most, std::size_t closer) {
  return most == kUnbounded ? most : most + static_cast<int>(closer);
}

std::string_view without_outer_space(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// Gemma's template sorts keys without regard to case, so that is the order the model has learnt.
void sort_by_name(List& list) {
  const auto unnamed = std::ranges::find(list.entries, false, &Entry::is_named);
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  std::stable_sort(list.entries.begin(), unnamed, [&](const Entry& a, const Entry& b) {
    return std::ranges::lexicographical_compare(a.name, b.name, {}, lower, lower);
  });
}

}  // namespace

int ValueSyntax::add(int from, const Schema& schema, const Style& style) {
  const int to =
      style.kind == Kind::json ? add_value(from, {&schema}, Kind::json) : nfa_.add_beside(from);
  for (const Shape& shape : shapes_.of({&schema})) {
    if (style.kind == Kind::json || (shape.types() & kObject) == 0) continue;
    if (style.kind == Kind::gemma) {
      nfa_.add_call(from, container('{', shape, Kind::gemma), to);
    } else {
      nfa_.link(add_arguments(from, shape, style), to);
    }
  }
  while (!unbuilt_.empty()) {
    const Unbuilt next = std::move(unbuilt_.back());
    unbuilt_.pop_back();
    next.rule.kind.opener == '[' ? build_array(next) : build_object(next);
  }
  return to;
}

/// An object's members with no braces around them.
int ValueSyntax::add_arguments(int from, const Shape& shape, const Style& style) {
  const bool python = style.kind == Kind::python;
  const auto add_member = [&](int state, const Entry& entry, const Entry::Form& form) {
    state = nfa_.add_symbols(state, symbols_of(style.before_key, tokens_));
    state = add_bare_key(state, entry, *form.keys, style.kind);
    return python ? add_value(nfa_.add_symbol(state, '='), form.value, Kind::python,
                              style.single_quotes)
                  : add_tagged_value(state, form.value, style);
  };
  const auto add_between = [&](int state) {
    return python ? add_separator(state, ',', Kind::python)
                  : nfa_.add_symbols(state, symbols_of(style.separator, tokens_));
  };
  return add_list(nfa_, from, members_of(shape, shapes_, workspace_), {add_member, add_between});
}

int ValueSyntax::add_tagged_value(int from, const Schemas& schemas, const Style& style) {
  const int opened = nfa_.add_symbols(from, symbols_of(style.before_value, tokens_));
  const int written = nfa_.add_beside(from);
  const int to = nfa_.add_symbols(written, symbols_of(style.after_value, tokens_));
  for (const Shape& shape : shapes_.of(schemas)) {
    add_unless_string(opened, shape, style.values, written);
    add_python_constants(opened, shape, written);
    if ((shape.types() & kString) == 0) continue;
    add_raw(from, shape, style.before_value, style.after_value, to, style.open_quote);
    if (style.open_quote.empty()) continue;
    add_raw(from, shape, style.before_value + style.open_quote,
            style.close_quote + style.after_value, to);
  }
  return to;
}

int ValueSyntax::add_bare_key(int from, const Entry& entry, const Dfa& keys, Kind kind) {
  if (entry.is_named) return nfa_.add_text(from, entry.name);
  Lexicon& lexicon = workspace_.lexicon;
  const Dfa& bare =
      lexicon.regex(kind == Kind::python ? R"([A-Za-z_]\w*)" : R"([\w$@./\u00C0-\uD7FF-]+)");
  return nfa_.add_language(from, lexicon.both(keys, bare));
}

int ValueSyntax::add_value(int from, const Schemas& schemas, Kind kind, Place single_quotes) {
  const int to = nfa_.add_beside(from);
  for (const Shape& shape : shapes_.of(schemas)) {
    add_unless_string(from, shape, kind, to);
    if (kind == Kind::python) add_python_constants(from, shape, to);
    if ((shape.types() & kString) == 0) continue;
    if (kind == Kind::gemma) {
      const std::string quote = R"(<|"|>)";
      add_raw(from, shape, quote, quote, to);
      continue;
    }
    const int most = shape.least(&Schema::max_length);
    add_quoted(from, shapes_.strings(shape), most, Place::double_quoted, to);
    if (kind == Kind::python) add_quoted(from, shapes_.strings(shape), most, single_quotes, to);
  }
  return to;
}

void ValueSyntax::add_unless_string(int from, const Shape& shape, Kind kind, int to) {
  workspace_.effort.spend(shape.weight());
  const unsigned types = shape.types();
  if ((types & kNull) != 0) nfa_.link(nfa_.add_text(from, "null"), to);
  if ((types & kTrue) != 0) nfa_.link(nfa_.add_text(from, "true"), to);
  if ((types & kFalse) != 0) nfa_.link(nfa_.add_text(from, "false"), to);
  if ((types & kArray) != 0) nfa_.add_call(from, container('[', shape, kind), to);
  if ((types & kObject) != 0) nfa_.add_call(from, container('{', shape, kind), to);
  if ((types & kNumber) == 0) return;
  if (const auto listed = shape.listed_numbers()) {
    for (const Schema::NumberLiteral& number : *listed)
      nfa_.link(nfa_.add_text(from, number.text), to);
  } else {
    nfa_.link(nfa_.add_language(from, workspace_.lexicon.numbers(shape.range())), to);
  }
}

void ValueSyntax::add_python_constants(int from, const Shape& shape, int to) {
  if ((shape.types() & kNull) != 0) nfa_.link(nfa_.add_text(from, "None"), to);
  if ((shape.types() & kTrue) != 0) nfa_.link(nfa_.add_text(from, "True"), to);
  if ((shape.types() & kFalse) != 0) nfa_.link(nfa_.add_text(from, "False"), to);
}

int ValueSyntax::add_separator(int from, Symbol separator, Kind kind) {
  const int tight = nfa_.add_symbol(from, separator);
  if (kind == Kind::gemma) return tight;
  const int spaced = nfa_.add_symbol(tight, ' ');
  nfa_.link(tight, spaced);
  return spaced;
}

void ValueSyntax::add_quoted(int from, const Dfa& contents, int most, Place place, int to) {
  const Nfa::RuleKind quotes{quote_of(place), place};
  const Nfa::Rule& rule = remembered(strings_, {quotes, &contents, most}, [&] {
    const Dfa closed = followed_by(contents, {&kClosingQuote, 1}, workspace_.effort);
    return nfa_.add_string(quotes, closed, with_closer(most, 1));
  });
  nfa_.add_call(from, rule, to);
}

/// The last symbol of `open` calls the rule, and all of `close` belongs to it.
void ValueSyntax::add_raw(int from, const Shape& shape, const std::string& open,
                          const std::string& close, int to, const std::string& excluded) {
  Symbols opener = symbols_of(open, tokens_);
  const Nfa::RuleKind kind{opener.back(), Place::raw_string,
                           closers_.try_emplace({close, excluded}, closers_.size()).first->second};
  opener.pop_back();
  const Dfa& contents = shapes_.strings(shape);
  const int most = shape.least(&Schema::max_length);
  const Nfa::Rule& rule = remembered(strings_, {kind, &contents, most}, [&] {
    Effort& effort = workspace_.effort;
    // A parser may look for the delimiter without its line ends, or its token's spelling.
    Dfa text = contents;
    for (const std::string_view part : {without_outer_space(close), std::string_view(excluded)}) {
      if (!part.empty())
        text = intersection(text, texts_without(characters_of(part), effort), effort);
    }
    const Symbols closer = symbols_of(close, tokens_);
    const Dfa closed =
        intersection(followed_by(text, closer, effort), texts_up_to(closer, effort), effort);
    return nfa_.add_string(kind, closed, with_closer(most, closer.size()));
  });
  nfa_.add_call(nfa_.add_symbols(from, opener), rule, to);
}

Nfa::Rule ValueSyntax::container(Symbol opener, const Shape& shape, Kind kind) {
  // Parts that say nothing of it are left out, so that all uses of a definition share a rule.
  Schemas parts = shape.parts;
  std::erase_if(parts, [&](const Schema* part) {
    return opener == '[' ? !part->describes_arrays() : !part->describes_objects();
  });
  return remembered(containers_, {opener, kind, parts}, [&] {
    Items items = opener == '[' ? items_of(shape, shapes_, workspace_) : Items();
    const int commas = items.most == kUnbounded ? kUnbounded : std::max(items.most - 1, 0);
    unbuilt_.push_back({nfa_.add_container(opener, commas), &shape, kind, std::move(items)});
    return unbuilt_.back().rule;
  });
}

// The rule's limit on commas enforces `most`, so that long arrays take no states.
void ValueSyntax::build_array(const Unbuilt& array) {
  const Items& items = array.items;
  if (items.least > items.most) return;
  if (!items.distinct.empty()) return build_set(array);
  const int last = static_cast<int>(items.by_position.size()) - 1;
  const int alike_from = std::max({items.least, last, 1});
  int state = array.rule.start;
  for (int count = 0;; ++count) {
    if (count >= items.least) nfa_.add_edge(state, ']', array.rule.exit);
    if (count == items.most) return;
    const int next = add_value(count == 0 ? state : add_separator(state, ',', array.kind),
                               items.by_position[std::min(count, last)], array.kind);
    if (count == alike_from) return nfa_.link(next, state);
    state = next;
  }
}

void ValueSyntax::build_set(const Unbuilt& array) {
  const Items& items = array.items;
  const auto add_comma = [&](int state) { return add_separator(state, ',', array.kind); };
  if (items.distinct.size() > kMaxUnorderedItems) {
    List list{.least = items.least};
    for (const Schemas& value : items.distinct)
      list.entries.push_back({.forms = {{nullptr, value}}});
    const auto add_item = [&](int state, const Entry&, const Entry::Form& form) {
      return add_value(state, form.value, array.kind);
    };
    return nfa_.add_edge(add_list(nfa_, array.rule.start, list, {add_item, add_comma}), ']',
                         array.rule.exit);
  }
  std::vector<int> after(std::size_t{1} << items.distinct.size(), array.rule.start);  // By subset.
  for (std::size_t used = 1; used < after.size(); ++used) after[used] = nfa_.add_beside(after[0]);
  for (std::size_t used = 0; used < after.size(); ++used) {
    if (std::popcount(used) >= items.least) nfa_.add_edge(after[used], ']', array.rule.exit);
    const int due = used == 0 ? after[0] : add_comma(after[used]);
    for (std::size_t index = 0; index < items.distinct.size(); ++index) {
      const std::size_t with = used | std::size_t{1} << index;
      if (with != used) nfa_.link(add_value(due, items.distinct[index], array.kind), after[with]);
    }
  }
}

void ValueSyntax::build_object(const Unbuilt& object) {
  const Kind kind = object.kind;
  List members = members_of(*object.shape, shapes_, workspace_);
  if (kind == Kind::gemma) sort_by_name(members);
  const auto add_member = [&](int state, const Entry& entry, const Entry::Form& form) {
    const int named =
        kind == Kind::gemma ? add_bare_key(state, entry, *form.keys, kind) : nfa_.add_beside(state);
    if (kind != Kind::gemma) add_quoted(state, *form.keys, kUnbounded, Place::double_quoted, named);
    if (kind == Kind::python)
      add_quoted(state, *form.keys, kUnbounded, Place::single_quoted, named);
    return add_value(add_separator(named, ':', kind), form.value, kind);
  };
  const auto add_comma = [&](int state) { return add_separator(state, ',', kind); };
  nfa_.add_edge(add_list(nfa_, object.rule.start, members, {add_member, add_comma}), '}',
                object.rule.exit);
}

}  // namespace paceline::grammar
