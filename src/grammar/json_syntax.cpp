#include "grammar/json_syntax.h"

#include <algorithm>
#include <set>

#include "grammar/shapes.h"

namespace paceline::grammar {
namespace {

/// Strings, arrays and objects are rules, each built once however often it is used. That is what
/// lets a schema refer to itself.
class JsonSyntax {
 public:
  JsonSyntax(Nfa& nfa, Shapes& shapes, Effort& effort)
      : nfa_(nfa), shapes_(shapes), effort_(effort) {}

  int add_root(int from, const Schema& root) {
    const int end = add_value(from, {&root});
    while (!unbuilt_.empty()) {
      const auto [rule, shape] = unbuilt_.back();
      unbuilt_.pop_back();
      rule.opener == '[' ? build_array(rule, *shape) : build_object(rule, *shape);
    }
    return end;
  }

 private:
  int add_value(int from, const Schemas& schemas) {
    const int to = nfa_.add_beside(from);
    for (const Shape& shape : shapes_.of(schemas)) {
      const unsigned types = shape.types();
      if ((types & kNull) != 0) nfa_.link(nfa_.add_text(from, "null"), to);
      if ((types & kTrue) != 0) nfa_.link(nfa_.add_text(from, "true"), to);
      if ((types & kFalse) != 0) nfa_.link(nfa_.add_text(from, "false"), to);
      if ((types & kInteger) != 0) nfa_.link(nfa_.add_language(from, numbers(shape)), to);
      if ((types & kString) != 0) nfa_.add_call(from, shared_string(shapes_.strings(shape)), to);
      if ((types & kArray) != 0) nfa_.add_call(from, container('[', shape), to);
      if ((types & kObject) != 0) nfa_.add_call(from, container('{', shape), to);
    }
    return to;
  }

  const Dfa& numbers(const Shape& shape) {
    const auto [entry, is_new] = numbers_.try_emplace(&shape);
    if (!is_new) return entry->second;
    const auto listed = shape.listed_numbers();
    if (!listed) return entry->second = numbers_in(shape.range(), effort_);
    std::vector<std::string> texts;
    for (const Schema::NumberLiteral& number : *listed) texts.push_back(number.text);
    return entry->second = one_of_texts(texts, effort_);
  }

  Nfa::Rule add_string(const Dfa& contents) {
    const Nfa::Rule rule = nfa_.add_rule('"');
    nfa_.add_edge(nfa_.add_language(rule.start, contents), kClosingQuote, rule.exit);
    return rule;
  }

  Nfa::Rule shared_string(const Dfa& contents) {
    const auto [entry, is_new] = strings_.try_emplace(&contents);
    if (is_new) entry->second = add_string(contents);
    return entry->second;
  }

  Nfa::Rule container(Symbol opener, const Shape& shape) {
    // Parts that only refer to others are left out, so that all uses of a definition share a rule.
    Schemas parts = shape.parts;
    std::erase_if(parts, [](const Schema* part) { return !part->describes_containers(); });
    const auto [entry, is_new] = containers_.try_emplace({opener, std::move(parts)});
    if (is_new) {
      entry->second = nfa_.add_rule(opener);
      unbuilt_.emplace_back(entry->second, &shape);
    }
    return entry->second;
  }

  int add_separator(int from, Symbol separator) {
    const int tight = nfa_.add_symbol(from, separator);
    const int spaced = nfa_.add_symbol(tight, ' ');
    nfa_.link(tight, spaced);
    return spaced;
  }

  void build_array(const Nfa::Rule& rule, const Shape& shape) {
    const int least = shape.greatest(&Schema::min_items);
    const int most = shape.least(&Schema::max_items);
    int alike_from = std::max(least, 1);
    for (const Schema* part : shape.parts) {
      alike_from = std::max(alike_from, static_cast<int>(part->prefix_items.size()));
    }
    int state = rule.start;
    for (int count = 0;; ++count) {
      if (count >= least) nfa_.add_edge(state, ']', rule.exit);
      if (count == most) return;
      const int next = add_value(count == 0 ? state : add_separator(state, ','), shape.item(count));
      if (most == kUnbounded && count == alike_from) return nfa_.link(next, state);
      state = next;
    }
  }

  int add_member(int from, const Nfa::Rule& key, const Schemas& value) {
    const int named = nfa_.add_beside(from);
    nfa_.add_call(from, key, named);
    return add_value(add_separator(named, ':'), value);
  }

  /// Declared properties, then those that are only required.
  static std::vector<std::string> names_of(const Shape& shape) {
    std::vector<std::string> names;
    for (const Schema* part : shape.parts) {
      if (const auto& order = part->property_order)
        names.insert(names.end(), order->begin(), order->end());
    }
    for (const Schema* part : shape.parts) {
      names.insert(names.end(), part->required.begin(), part->required.end());
    }
    std::set<std::string> seen;
    std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
    return names;
  }

  Dfa allowed_names(const Shape& shape) {
    Nfa any(effort_);
    for (const Shape& name : shapes_.of(shape.all(&Schema::property_names))) {
      if ((name.types() & kString) != 0) any.accept(any.add_language(0, shapes_.strings(name)));
    }
    return any.determinize();
  }

  void build_object(const Nfa::Rule& rule, const Shape& shape) {
    const std::vector<std::string> names = names_of(shape);
    const Dfa allowed = allowed_names(shape);
    std::set<std::string> missing;
    for (const Schema* part : shape.parts)
      missing.insert(part->required.begin(), part->required.end());

    if (missing.empty()) nfa_.add_edge(rule.start, '}', rule.exit);
    int due = nfa_.add_beside(rule.start);  // Where the next member, or a later one, may begin.
    nfa_.link(rule.start, due);
    const auto end_member = [&](int done, int next_due) {
      if (missing.empty()) nfa_.add_edge(done, '}', rule.exit);
      nfa_.link(add_separator(done, ','), next_due);
    };
    for (const std::string& name : names) {
      const int next_due = nfa_.add_beside(due);
      if (missing.erase(name) == 0) nfa_.link(due, next_due);
      if (contains(allowed, name)) {
        const Nfa::Rule key = nfa_.add_rule('"');
        nfa_.add_edge(nfa_.add_text(key.start, name), kClosingQuote, key.exit);
        end_member(add_member(due, key, shape.property(name)), next_due);
      }
      due = next_due;
    }

    // Given the chance, models invent keys. So listed properties are all, unless more are invited.
    const Schemas additional = shape.all(&Schema::additional_properties);
    const auto lists = [](const Schema* part) { return part->property_order.has_value(); };
    if (additional.empty() && std::ranges::any_of(shape.parts, lists)) return;
    if (shapes_.of(additional).empty()) return;
    const Dfa others = complement(one_of_texts(names, effort_), effort_);
    end_member(add_member(due, add_string(intersection(allowed, others, effort_)), additional),
               due);
  }

  Nfa& nfa_;
  Shapes& shapes_;
  Effort& effort_;
  std::map<const Shape*, Dfa> numbers_;
  std::map<const Dfa*, Nfa::Rule> strings_;
  std::map<std::pair<Symbol, Schemas>, Nfa::Rule> containers_;
  std::vector<std::pair<Nfa::Rule, const Shape*>> unbuilt_;
};

}  // namespace

int add_json(Nfa& nfa, int from, std::string_view schema, Effort& effort) {
  const std::deque<Schema> schemas = read_schemas(schema, effort);
  Shapes shapes(effort);
  for (const Schema& each : schemas) shapes.check_exclusive(each);
  return JsonSyntax(nfa, shapes, effort).add_root(from, schemas.front());
}

}  // namespace paceline::grammar
