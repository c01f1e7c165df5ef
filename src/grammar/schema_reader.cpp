#include "grammar/schema_reader.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "grammar/references.h"
#include "grammar/string_formats.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

/// No context holds so much, and a count has room to go past it.
constexpr int kGreatestCount = 1'000'000'000;

constexpr std::pair<std::string_view, unsigned> kTypeNames[] = {
    {"null", kNull},     {"boolean", kTrue | kFalse}, {"integer", kInteger}, {"number", kNumber},
    {"string", kString}, {"array", kArray},           {"object", kObject}};

Number number_of(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  return value.get<double>();
}

/// A keyword and its value, which knows how to complain.
struct Keyword {
  const std::string& name;
  const Json& value;
  const Json& siblings;
  Schema& schema;

  [[noreturn]] void refuse(std::string_view problem) const {
    fail(ErrorKind::invalid_argument, "the schema's keyword {} at {} {}", quote_for_error(name),
         quote_for_error(schema.path), problem);
  }
  void expect(bool holds, std::string_view expected) const {
    if (!holds) refuse(fmt::format("must be {}, not {}", expected, quote_for_error(value.dump())));
  }

  const std::string& text() const {
    expect(value.is_string(), "a string");
    return value.get_ref<const std::string&>();
  }
  Number number() const {
    expect(value.is_number(), "a number");
    return number_of(value);
  }
  int count() const {
    expect(number() >= 0 && std::floor(number()) == number(), "a whole number from 0 up");
    return static_cast<int>(std::min<Number>(number(), kGreatestCount));
  }
  const Json::object_t& members() const {
    expect(value.is_object(), "an object");
    return value.get_ref<const Json::object_t&>();
  }
  std::vector<std::string> names(const Json& list) const {
    expect(list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string)),
           "an array of names");
    return list.get<std::vector<std::string>>();
  }
  bool has_true(const char* sibling) const {
    const auto found = siblings.find(sibling);
    return found != siblings.end() && *found == true;
  }
};

class SchemaReader {
 public:
  SchemaReader(const Json& root, bool strict, Workspace& workspace)
      : root_(root), strict_(strict), workspace_(workspace), references_(root, workspace.effort) {}

  /// Works from a queue, so that no chain of references can exhaust the stack.
  const Schema& read() {
    const Schema& schema = *schema_for(root_, "#");
    for (; !unread_.empty(); unread_.pop_front()) {
      const auto [json, unread] = unread_.front();
      for (const auto& [name, value] : json->get_ref<const Json::object_t&>()) {
        if (!value.is_null() || name == "const") read_keyword({name, value, *json, *unread});
      }
    }
    return schema;
  }

 private:
  const Schema* schema_for(const Json& json, std::string path) {
    if (const auto known = known_.find(&json); known != known_.end()) return known->second;
    if (strict_ && !json.is_object() && !json.is_boolean()) {
      fail(ErrorKind::invalid_argument, "the schema at {} must be an object or a boolean, not {}",
           quote_for_error(path), quote_for_error(json.dump()));
    }
    workspace_.effort.spend(path.size());
    Schema& schema = workspace_.add_schema(json == false ? 0 : kAnyType);
    schema.path = std::move(path);
    schema.strict = strict_;
    if (json.is_object()) unread_.emplace_back(&json, &schema);
    return known_[&json] = &schema;
  }

  const Schema* child(const Keyword& key) { return sibling(key, key.name); }

  const Schema* sibling(const Keyword& key, const std::string& name) {
    const auto found = key.siblings.find(name);
    return found == key.siblings.end() ? nullptr : schema_for(*found, key.schema.path + "/" + name);
  }

  const Schema* member(const Keyword& key, std::string_view name, const Json& value) {
    return schema_for(value, fmt::format("{}/{}/{}", key.schema.path, key.name, name));
  }

  Schemas children(const Keyword& key) {
    key.expect(key.value.is_array(), "an array of schemas");
    Schemas list;
    for (const Json& item : key.value)
      list.push_back(member(key, std::to_string(list.size()), item));
    return list;
  }

  void read_keyword(const Keyword& key) {
    try {
      read_general(key);
      read_condition(key);
      read_number(key);
      read_string(key);
      read_array(key);
      read_object(key);
    } catch (const Error&) {
      if (strict_) throw;
    }
  }

  void read_general(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "type") {
      schema.types &= read_types(key);
    } else if (key.name == "$ref" || key.name == "$dynamicRef" || key.name == "$recursiveRef") {
      schema.all_of.push_back(follow_reference(key));
    } else if (key.name == "allOf") {
      for (const Schema* part : children(key)) schema.all_of.push_back(part);
    } else if (key.name == "anyOf" || key.name == "oneOf") {
      schema.unions.push_back({children(key), key.name == "oneOf"});
    } else if (key.name == "const") {
      schema.all_of.push_back(literals({&key.value, 1}));
    } else if (key.name == "enum") {
      key.expect(key.value.is_array(), "an array");
      schema.all_of.push_back(literals(key.value.get_ref<const Json::array_t&>()));
    } else if (key.name == "discriminator") {
      // Pydantic leaves a tag with a default out of `required`, but cannot read a value without it.
      const auto tag = key.value.find("propertyName");
      if (tag != key.value.end() && tag->is_string() && key.siblings.contains("oneOf")) {
        schema.required.push_back(tag->get<std::string>());
      }
    }
  }

  void read_condition(const Keyword& key) {
    std::vector<Schema::Condition>& conditions = key.schema.conditions;
    if (key.name == "not") {
      conditions.push_back({child(key), workspace_.nothing()});
    } else if (key.name == "if") {
      const Schema::Condition condition{child(key), sibling(key, "then"), sibling(key, "else")};
      if (condition.then || condition.otherwise) conditions.push_back(condition);
    } else if (key.name == "dependencies" || key.name == "dependentRequired" ||
               key.name == "dependentSchemas") {
      for (const auto& [name, needs] : key.members()) {
        Schema* names = needs.is_array() ? &workspace_.add_schema() : nullptr;
        if (names != nullptr) names->required = key.names(needs);
        conditions.push_back(
            {workspace_.with_member(name), names ? names : member(key, name, needs)});
      }
    }
  }

  static unsigned read_types(const Keyword& key) {
    unsigned types = 0;
    key.expect(key.value.is_string() || key.value.is_array(), "a type's name or an array of them");
    for (const Json& name : key.value) {
      const auto* known = std::ranges::find_if(kTypeNames, [&](const auto& entry) {
        return name.is_string() && name.get_ref<const std::string&>() == entry.first;
      });
      key.expect(known != std::end(kTypeNames),
                 "null, boolean, integer, number, string, array or object");
      types |= known->second;
    }
    return key.has_true("nullable") ? types | kNull : types;  // OpenAPI 3.0 has no type null.
  }

  const Schema* follow_reference(const Keyword& key) {
    const std::string& reference = key.text();
    if (const Json* target = references_.find(reference, key.siblings)) {
      return schema_for(*target, reference);
    }
    key.refuse(fmt::format("names {}, which the schema lacks", quote_for_error(reference)));
  }

  /// A schema that allows just these values.
  const Schema* literals(std::span<const Json> values) {
    Schema& scalars = workspace_.add_schema(0);
    Schema::Union all{{&scalars}};
    scalars.strings.emplace();
    scalars.numbers.emplace();
    for (const Json& value : values) {
      if (value.is_structured()) all.branches.push_back(structured_literal(value));
      if (value.is_null()) scalars.types |= kNull;
      if (value.is_boolean()) scalars.types |= value.get<bool>() ? kTrue : kFalse;
      if (value.is_number()) scalars.numbers->push_back({number_of(value), value.dump()});
      if (value.is_string()) scalars.strings->push_back(value.get<std::string>());
    }
    if (!scalars.numbers->empty()) scalars.types |= kNumber;
    if (!scalars.strings->empty()) scalars.types |= kString;
    if (all.branches.size() == 1) return &scalars;
    Schema& either = workspace_.add_schema(kAnyType);
    either.unions.push_back(std::move(all));
    return &either;
  }

  const Schema* structured_literal(const Json& value) {
    Schema& schema = workspace_.add_schema(value.is_array() ? kArray : kObject);
    if (value.is_array()) {
      for (const Json& item : value) schema.prefix_items.push_back(literals({&item, 1}));
      schema.min_items = schema.max_items = static_cast<int>(value.size());
      return &schema;
    }
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      schema.required.push_back(name);
      schema.properties[name] = literals({&member, 1});
    }
    schema.property_order = schema.required;
    schema.additional_properties = workspace_.nothing();
    return &schema;
  }

  static void read_number(const Keyword& key) {
    NumberRange& range = key.schema.range;
    // In the fourth draft, `exclusiveMinimum` is a flag on `minimum`.
    const auto bound = [&](const char* exclusive, Number inwards) {
      if (key.name == exclusive && key.value.is_boolean()) return -inwards;
      const bool left_out = key.name == exclusive || key.has_true(exclusive);
      return left_out ? std::nextafter(key.number(), inwards) : key.number();
    };
    if (key.name == "minimum" || key.name == "exclusiveMinimum") {
      range.least = std::max(range.least, bound("exclusiveMinimum", NumberRange::kInfinity));
    } else if (key.name == "maximum" || key.name == "exclusiveMaximum") {
      range.most = std::min(range.most, bound("exclusiveMaximum", -NumberRange::kInfinity));
    } else if (key.name == "multipleOf") {
      const auto step = static_cast<double>(key.number());
      key.expect(step >= Step::kLeast && step <= Step::kMost, "from 1e-15 to 1e15");
      range.steps = {Step::of(step)};
    }
  }

  /// In Python's regexes $ also matches before a last line end, and classes go beyond ASCII.
  TextRule pattern(const std::string& source) {
    Lexicon& lexicon = workspace_.lexicon;
    bool has_class = false;
    for (std::size_t i = 0; i + 1 < source.size(); ++i) {
      if (source[i] == '\\')
        has_class |= std::string_view("dDwWsSbB").find(source[++i]) != source.npos;
    }
    return {&lexicon.regex(source, Match::anywhere), &lexicon.regex(has_class ? "[ -~]*" : ".*")};
  }

  void read_string(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "minLength") {
      schema.min_length = key.count();
    } else if (key.name == "maxLength") {
      schema.max_length = std::min(schema.max_length, key.count());
    } else if (key.name == "pattern") {
      schema.patterns.push_back(pattern(key.text()));
    } else if (key.name == "format" && key.value.is_string()) {
      const std::optional<StringFormat> format = find_format(key.text());
      if (!format) return;
      schema.patterns.push_back({&workspace_.lexicon.regex(format->regex)});
      schema.max_length = std::min(schema.max_length, format->max_length);
    }
  }

  void read_array(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "minItems") {
      schema.min_items = key.count();
    } else if (key.name == "maxItems") {
      schema.max_items = key.count();
    } else if (key.name == "prefixItems" || (key.name == "items" && key.value.is_array())) {
      schema.prefix_items = children(key);
    } else if (key.name == "items") {
      schema.items = child(key);
    } else if (key.name == "additionalItems") {
      const auto items = key.siblings.find("items");
      if (items != key.siblings.end() && items->is_array()) schema.items = child(key);
    } else if (key.name == "unevaluatedItems") {
      schema.unevaluated_items = child(key);
    } else if (key.name == "uniqueItems") {
      schema.unique_items = key.value == true;
    } else if (key.name == "contains" && strict_) {
      schema.contains = child(key);
    } else if (key.name == "minContains") {
      schema.min_contains = key.count();
    } else if (key.name == "maxContains") {
      schema.max_contains = key.count();
    }
  }

  void read_object(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "properties") {
      read_properties(key);
    } else if (key.name == "patternProperties") {
      for (const auto& [source, value] : key.members()) {
        schema.pattern_properties.push_back({pattern(source), member(key, source, value)});
      }
    } else if (key.name == "required" && !key.value.is_boolean()) {
      for (std::string& name : key.names(key.value)) schema.required.push_back(std::move(name));
    } else if (key.name == "additionalProperties") {
      schema.additional_properties = child(key);
    } else if (key.name == "unevaluatedProperties") {
      schema.unevaluated_properties = child(key);
    } else if (key.name == "propertyNames") {
      schema.property_names = child(key);
    } else if (key.name == "minProperties") {
      schema.min_properties = key.count();
    } else if (key.name == "maxProperties") {
      schema.max_properties = key.count();
    }
  }

  void read_properties(const Keyword& key) {
    const Json::object_t& members = key.members();
    Schema& schema = key.schema;
    schema.property_order.emplace();
    for (const auto& [name, value] : members) {
      schema.property_order->push_back(name);
      schema.properties[name] = member(key, name, value);
      // In the third draft, a property says so itself.
      if (value.contains("required") && value["required"] == true) schema.required.push_back(name);
    }
  }

  const Json& root_;
  const bool strict_;
  Workspace& workspace_;
  const References references_;
  std::map<const Json*, const Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
};

}  // namespace

const Schema& read_schema(const Json& root, bool strict, Workspace& workspace) {
  return SchemaReader(root, strict, workspace).read();
}

}  // namespace paceline::grammar
