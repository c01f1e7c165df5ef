#include "grammar/structural_tag.h"

#include <algorithm>

#include "grammar/schema_reader.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

/// What one schema that is not strict may take, so that it leaves room for the others.
constexpr std::int64_t kStepsPerLooseSchema = Effort::kMaxSteps / 8;

/// A value in the tag's JSON, which knows how to complain. It may be absent.
struct Node {
  const Json* json;
  std::string path;

  explicit operator bool() const { return json != nullptr && !json->is_null(); }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::invalid_argument, "the structural tag at {} must be {}, but is {}",
         quote_for_error(path), expected, json ? quote_for_error(json->dump()) : "missing");
  }
  const Json& expect(bool (Json::*is)() const noexcept, std::string_view expected) const {
    if (json == nullptr || !(json->*is)()) refuse(expected);
    return *json;
  }

  Node operator[](const char* key) const {
    const auto found = expect(&Json::is_object, "an object").find(key);
    return {found == json->end() ? nullptr : &*found, path + "/" + key};
  }
  std::vector<Node> list() const {
    std::vector<Node> nodes;
    for (const Json& item : expect(&Json::is_array, "an array")) {
      nodes.push_back({&item, fmt::format("{}/{}", path, nodes.size())});
    }
    return nodes;
  }
  const std::string& text() const {
    return expect(&Json::is_string, "a string").get_ref<const std::string&>();
  }
  std::string text_or(const char* by_default) const { return *this ? text() : by_default; }
  const std::string& some_text() const {
    if (text().empty()) refuse("a string that is not empty");
    return text();
  }
  bool flag(bool by_default = false) const {
    return *this ? expect(&Json::is_boolean, "true or false").get<bool>() : by_default;
  }
  int count(int least) const {
    const auto value = expect(&Json::is_number_integer, "a whole number").get<double>();
    if (value < least || value > kMaxStates)
      refuse(fmt::format("from {} to {}", least, kMaxStates));
    return static_cast<int>(value);
  }
};

Style read_style(const Node& style) {
  using Kind = Style::Kind;
  if (!style || *style.json == "json") return {};
  if (*style.json == "gemma") return {Kind::gemma};
  if (*style.json == "python") return {Kind::python};
  if (*style.json == "lfm")
    return {.kind = Kind::python, .single_quotes = Place::single_quoted_lines};
  if (*style.json == "qwen_xml") return {Kind::tags, "<parameter=", ">\n", "\n</parameter>\n"};
  if (*style.json == "glm_xml") {
    return {Kind::tags, "<arg_key>", "</arg_key><arg_value>", "</arg_value>"};
  }
  style.expect(&Json::is_object, "json, gemma, python, lfm, qwen_xml, glm_xml or an object");
  const std::string values = style["values"].text_or("json");
  if (values != "json" && values != "python") style["values"].refuse("json or python");
  return {.kind = Kind::tags,
          .before_key = style["before_key"].text(),
          .before_value = style["before_value"].some_text(),
          .after_value = style["after_value"].some_text(),
          .separator = style["separator"].text_or(""),
          .values = values == "json" ? Kind::json : Kind::python,
          .open_quote = style["open_quote"].text_or(""),
          .close_quote = style["close_quote"].text_or("")};
}

/// Each `add_` function adds no way back into `from`, so alternatives may share it. `closers` are
/// the ends of the tag around the format, at which its free text has to stop.
class TagBuilder {
 public:
  explicit TagBuilder(const Builders& builders)
      : with_(builders), nfa_(builders.nfa), effort_(builders.workspace.effort) {}

  int add_root(int from, const Node& root) {
    if (root["structures"]) return add_triggered_tags(from, root, root["structures"], {});
    const Node type = root["type"];
    return add_format(from, !type || type.text() == "structural_tag" ? root["format"] : root, {});
  }

 private:
  using Markers = std::vector<Symbols>;

  int add_format(int from, const Node& format, const Markers& closers) {
    effort_.spend(Effort::kStepsPerState + format.path.size());
    const std::string& type = format["type"].text();
    if (type == "const_string") return nfa_.add_symbols(from, symbols(format["value"].text()));
    if (type == "regex") {
      return nfa_.add_language(from, with_.workspace.lexicon.regex(format["pattern"].text()));
    }
    if (type == "json_schema") return add_schema(from, format["json_schema"], format);
    if (type == "any_text") return add_text(from, {}, format, closers).end;
    if (type == "sequence") return add_sequence(from, format["elements"], closers);
    if (type == "or") return add_choice(from, format["elements"], closers);
    if (type == "optional") return add_repeat(from, format["content"], 0, 1, closers);
    if (type == "star") return add_repeat(from, format["content"], 0, -1, closers);
    if (type == "plus") return add_repeat(from, format["content"], 1, -1, closers);
    if (type == "repeat") {
      const int least = format["min"].count(0);
      const int most = format["max"].count(-1) < 0 ? -1 : format["max"].count(least);
      return add_repeat(from, format["content"], least, most, closers);
    }
    if (type == "tag") return add_tag(from, format);
    if (type == "triggered_tags") return add_triggered_tags(from, format, format["tags"], closers);
    if (type == "tags_with_separator") return add_separated_tags(from, format);
    format["type"].refuse(
        "const_string, regex, json_schema, any_text, sequence, or, optional, star, plus, repeat, "
        "tag, triggered_tags or tags_with_separator");
  }

  Symbols symbols(std::string_view text) {
    effort_.spend(text.size());
    return symbols_of(text, with_.tokens);
  }

  Markers markers(const Node& list) {
    Markers all;
    for (const Node& marker : list.list()) all.push_back(symbols(marker.some_text()));
    return all;
  }

  int add_sequence(int from, const Node& elements, const Markers& closers) {
    for (const Node& element : elements.list()) from = add_format(from, element, closers);
    return from;
  }

  int add_choice(int from, const Node& elements, const Markers& closers) {
    const int to = nfa_.add_beside(from);
    for (const Node& element : elements.list()) nfa_.link(add_format(from, element, closers), to);
    return to;
  }

  /// A negative `most` is no limit.
  int add_repeat(int from, const Node& content, int least, int most, const Markers& closers) {
    const int to = nfa_.add_beside(from);
    for (int count = 0; count < (most < 0 ? std::max(least, 1) : most); ++count) {
      if (count >= least) nfa_.link(from, to);
      const int start = nfa_.add_after(from);
      from = nfa_.add_after(add_format(start, content, closers));
      if (most < 0 && count + 1 >= least) nfa_.link(from, start);
    }
    nfa_.link(from, to);
    return to;
  }

  /// The triggers come first among its markers.
  FreeText add_text(int from, Markers triggers, const Node& format, const Markers& closers) {
    if (const Node excludes = format["excludes"]) {
      for (Symbols& marker : markers(excludes)) triggers.push_back(std::move(marker));
    }
    triggers.insert(triggers.end(), closers.begin(), closers.end());
    return add_free_text(nfa_, from, triggers, with_.tokens, effort_);
  }

  /// Less the first `written` symbols of its beginning.
  int add_tag(int from, const Node& tag, std::size_t written = 0) {
    const Node end = tag["end"];
    Markers ends;
    for (const Node& each : end&& end.json->is_array() ? end.list() : std::vector{end}) {
      ends.push_back(symbols(each.text()));
    }
    Markers closers = ends;
    std::erase(closers, Symbols());

    const int begun = nfa_.add_symbols(from, symbols(tag["begin"].text()).substr(written));
    const bool is_older_form = !tag["content"] && tag["schema"];
    const int held = is_older_form ? add_schema(begun, tag["schema"], tag)
                                   : add_format(begun, tag["content"], closers);
    const int to = nfa_.add_beside(from);
    for (const Symbols& ending : ends) nfa_.link(nfa_.add_symbols(held, ending), to);
    return to;
  }

  int add_triggered_tags(int from, const Node& format, const Node& tags, const Markers& closers) {
    const Markers triggers = markers(format["triggers"]);
    const bool tag_first = format["at_least_one"].flag();
    const int to = nfa_.add_beside(from);
    const int free = nfa_.add_beside(from);
    const FreeText text = add_text(free, triggers, format, closers);
    nfa_.link(text.end, to);
    if (!tag_first) nfa_.link(from, free);
    for (std::size_t index = 0; tag_first && index < triggers.size(); ++index) {
      nfa_.link(nfa_.add_symbols(from, triggers[index]), text.after_markers[index]);
    }

    const int after_tag = format["stop_after_first"].flag() ? to : free;
    for (const Node& tag : tags.list()) {
      const Symbols begin = symbols(tag["begin"].text());
      effort_.spend(triggers.size());
      // Of the triggers that it begins with, the shortest is the one that fires.
      std::size_t own = triggers.size();
      for (std::size_t index = 0; index < triggers.size(); ++index) {
        if (!begin.starts_with(triggers[index])) continue;
        if (own == triggers.size() || triggers[index].size() < triggers[own].size()) own = index;
      }
      if (own == triggers.size()) tag["begin"].refuse("a string that starts with a trigger");
      nfa_.link(add_tag(text.after_markers[own], tag, triggers[own].size()), after_tag);
    }
    return to;
  }

  int add_separated_tags(int from, const Node& format) {
    const int due = nfa_.add_after(from);
    const int done = nfa_.add_beside(from);
    for (const Node& tag : format["tags"].list()) nfa_.link(add_tag(due, tag), done);
    const int separated = nfa_.add_symbols(done, symbols(format["separator"].text()));
    if (!format["stop_after_first"].flag()) nfa_.link(separated, due);
    const int to = nfa_.add_after(done);
    if (!format["at_least_one"].flag()) nfa_.link(from, to);
    return to;
  }

  int add_schema(int from, const Node& source, const Node& options) {
    if (source.json == nullptr) source.refuse("a JSON schema");
    const Style style = read_style(options["style"]);
    const Schema* schema = remembered(schemas_, source.json, [&] {
      return options["strict"].flag(true) ? strict_schema(source, style)
                                          : loose_schema(source, style);
    });
    return with_.values.add(from, *schema, style);
  }

  const Schema* strict_schema(const Node& source, const Style& style) {
    const Schema& schema = read_schema(*source.json, true, with_.workspace);
    if (has_value(schema, style)) return &schema;
    fail(ErrorKind::invalid_argument, "no output can satisfy the schema at {}",
         quote_for_error(source.path));
  }

  const Schema* loose_schema(const Node& source, const Style& style) {
    if (with_.tries_loose_schemas) {
      try {
        const Effort::Allowance allowance(effort_, kStepsPerLooseSchema);
        const Schema& schema = read_schema(*source.json, false, with_.workspace);
        if (has_value(schema, style)) return &schema;
      } catch (const Error&) {
        // Then it is not enforced, which is what its author asked for.
      }
    }
    return any_object();
  }

  const Schema* any_object() {
    if (any_object_ == nullptr) any_object_ = &with_.workspace.add_schema(kObject);
    return any_object_;
  }

  /// Builds the schema alone, since among other alternatives its failure would go unnoticed.
  bool has_value(const Schema& schema, const Style& style) {
    Nfa alone(effort_);
    alone.accept(
        ValueSyntax(alone, with_.shapes, with_.workspace, with_.tokens).add(0, schema, style));
    return !alone.determinize().accepts_nothing();
  }

  const Builders& with_;
  Nfa& nfa_;
  Effort& effort_;
  std::map<const Json*, const Schema*> schemas_;
  const Schema* any_object_ = nullptr;
};

}  // namespace

int add_structural_tag(int from, std::string_view source, const Builders& builders) {
  if (source.size() > kMaxStructuralTagBytes) {
    fail(ErrorKind::invalid_argument, "a structural tag may have at most {} bytes, but has {}",
         kMaxStructuralTagBytes, source.size());
  }
  const Json root = parse_json(source, "the structural tag", ErrorKind::invalid_argument);
  return TagBuilder(builders).add_root(from, {&root, "#"});
}

}  // namespace paceline::grammar
