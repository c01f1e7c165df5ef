#include "grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "grammar/regex.h"
#include "grammar/string_formats.h"
#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr int kMaxMultiple = 1000;

constexpr std::string_view kAnnotations[] = {
    "title",    "description", "default",         "examples",        "deprecated",
    "readOnly", "writeOnly",   "$comment",        "$schema",         "$id",
    "$defs",    "definitions", "contentEncoding", "contentMediaType"};

constexpr std::pair<std::string_view, unsigned> kTypeNames[] = {
    {"null", kNull},       {"boolean", kTrue | kFalse},
    {"integer", kInteger}, {"number", kInteger | kFraction},
    {"string", kString},   {"array", kArray},
    {"object", kObject}};

Number number_of(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  return value.get<double>();
}

/// Undoes a URI's %-escapes.
std::string decode_fragment(std::string_view fragment) {
  std::string text;
  for (std::size_t i = 0; i < fragment.size(); ++i) {
    unsigned char byte = fragment[i];
    if (byte == '%' && i + 2 < fragment.size()) {
      const char* digits = fragment.data() + i + 1;
      i += std::from_chars(digits, digits + 2, byte, 16).ptr - digits;
    }
    text += static_cast<char>(byte);
  }
  return text;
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
  /// Lowered to `most`.
  int count(int most = kMaxStates) const {
    expect(number() >= 0 && std::floor(number()) == number(), "a whole number from 0 up");
    return static_cast<int>(std::min<Number>(number(), most));
  }
};

class SchemaReader {
 public:
  SchemaReader(const Json& root, Effort& effort) : root_(root), effort_(effort) {}

  /// Works from a queue, so that no chain of references can exhaust the stack.
  std::deque<Schema> read() {
    schema_for(root_, "#");
    for (; !unread_.empty(); unread_.pop_front()) {
      read_keywords(*unread_.front().first, *unread_.front().second);
    }
    return std::move(schemas_);
  }

 private:
  Schema& add(std::string path, unsigned types) {
    effort_.spend(sizeof(Schema) / 4 + path.size());
    return schemas_.emplace_back(Schema{.path = std::move(path), .types = types});
  }

  const Schema* schema_for(const Json& json, std::string path) {
    Schema*& schema = known_[&json];
    if (schema != nullptr) return schema;
    if (!json.is_object() && !json.is_boolean()) {
      fail(ErrorKind::invalid_argument, "the schema at {} must be an object or a boolean, not {}",
           quote_for_error(path), quote_for_error(json.dump()));
    }
    schema = &add(std::move(path), json.is_object() || json.get<bool>() ? kAnyType : 0);
    if (json.is_object()) unread_.emplace_back(&json, schema);
    return schema;
  }

  const Schema* child(const Keyword& key) {
    return schema_for(key.value, key.schema.path + "/" + key.name);
  }

  std::vector<const Schema*> children(const Keyword& key) {
    key.expect(key.value.is_array(), "an array of schemas");
    std::vector<const Schema*> list;
    for (const Json& item : key.value) {
      list.push_back(
          schema_for(item, fmt::format("{}/{}/{}", key.schema.path, key.name, list.size())));
    }
    return list;
  }

  void read_keywords(const Json& json, Schema& schema) {
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      const Keyword key{name, value, json, schema};
      if (std::ranges::count(kAnnotations, name) > 0 || read_general(key) || read_number(key) ||
          read_string(key) || read_array(key) || read_object(key)) {
        continue;
      }
      key.refuse("is not supported");
    }
  }

  bool read_general(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "type") {
      schema.types &= read_types(key);
    } else if (key.name == "$ref") {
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
    } else {
      return false;
    }
    return true;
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
    return types;
  }

  const Schema* follow_reference(const Keyword& key) {
    const std::string& reference = key.text();
    key.expect(reference.starts_with('#'), "a reference into this schema, which starts with #");
    const Json* target = nullptr;
    try {
      target = &root_.at(Json::json_pointer(decode_fragment(reference.substr(1))));
    } catch (const Json::exception&) {
      key.refuse(fmt::format("names {}, which the schema lacks", quote_for_error(reference)));
    }
    return schema_for(*target, reference);
  }

  /// A schema that allows just these values.
  const Schema* literals(std::span<const Json> values) {
    Schema& scalars = add({}, 0);
    Schema::Union all{{&scalars}};
    std::vector<std::string> strings;
    scalars.numbers.emplace();
    for (const Json& value : values) {
      if (value.is_structured()) all.branches.push_back(structured_literal(value));
      if (value.is_null()) scalars.types |= kNull;
      if (value.is_boolean()) scalars.types |= value.get<bool>() ? kTrue : kFalse;
      if (value.is_number()) scalars.numbers->push_back({number_of(value), value.dump()});
      if (value.is_string()) strings.push_back(value.get<std::string>());
    }
    if (!scalars.numbers->empty()) scalars.types |= kInteger | kFraction;
    if (!strings.empty()) {
      scalars.types |= kString;
      scalars.patterns.push_back(one_of_texts(strings, effort_));
    }
    if (all.branches.size() == 1) return &scalars;
    Schema& either = add({}, kAnyType);
    either.unions.push_back(std::move(all));
    return &either;
  }

  const Schema* structured_literal(const Json& value) {
    Schema& schema = add({}, value.is_array() ? kArray : kObject);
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
    schema.additional_properties = &add({}, 0);
    return &schema;
  }

  static bool read_number(const Keyword& key) {
    NumberRange& range = key.schema.range;
    const auto bound = [&](Number inwards) {
      return key.name.starts_with("exclusive") ? std::nextafter(key.number(), inwards)
                                               : key.number();
    };
    if (key.name == "minimum" || key.name == "exclusiveMinimum") {
      range.least = std::max(range.least, bound(NumberRange::kInfinity));
    } else if (key.name == "maximum" || key.name == "exclusiveMaximum") {
      range.most = std::min(range.most, bound(-NumberRange::kInfinity));
    } else if (key.name == "multipleOf") {
      const Number step = key.number();
      key.expect(step >= 1 && step <= kMaxMultiple && std::floor(step) == step,
                 fmt::format("a whole number from 1 to {}", kMaxMultiple));
      range.whole = true;
      range.multiple_of = static_cast<int>(step);
    } else {
      return false;
    }
    return true;
  }

  bool read_string(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "minLength") {
      schema.min_length = key.count();
    } else if (key.name == "maxLength") {
      schema.max_length = key.count(kMaxBoundedLength);
    } else if (key.name == "pattern") {
      schema.patterns.push_back(compile_regex(key.text(), Match::anywhere, effort_));
    } else if (key.name != "format") {
      return false;
    } else if (const auto regex = regex_of_format(key.text())) {
      schema.patterns.push_back(compile_regex(*regex, Match::whole, effort_));
    } else if (!is_annotating_format(key.text()) && !key.siblings.contains("pattern")) {
      // Zod names formats of its own, and spells each out in a pattern.
      key.refuse(fmt::format("names {}, which is not supported", quote_for_error(key.text())));
    }
    return true;
  }

  bool read_array(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "minItems") {
      schema.min_items = key.count();
    } else if (key.name == "maxItems") {
      schema.max_items = key.count(kMaxBoundedItems);
    } else if (key.name == "prefixItems" || (key.name == "items" && key.value.is_array())) {
      schema.prefix_items = children(key);
    } else if (key.name == "items") {
      schema.items = child(key);
    } else if (key.name == "additionalItems") {
      const auto items = key.siblings.find("items");
      if (items != key.siblings.end() && items->is_array()) schema.items = child(key);
    } else {
      return key.name == "uniqueItems" && key.value.is_boolean() && !key.value.get<bool>();
    }
    return true;
  }

  bool read_object(const Keyword& key) {
    Schema& schema = key.schema;
    if (key.name == "properties") {
      key.expect(key.value.is_object(), "an object");
      schema.property_order.emplace();
      for (const auto& [name, value] : key.value.get_ref<const Json::object_t&>()) {
        schema.property_order->push_back(name);
        schema.properties[name] = schema_for(value, schema.path + "/properties/" + name);
      }
    } else if (key.name == "required") {
      key.expect(key.value.is_array(), "an array of names");
      for (const Json& name : key.value) {
        key.expect(name.is_string(), "an array of names");
        schema.required.push_back(name.get<std::string>());
      }
    } else if (key.name == "additionalProperties") {
      schema.additional_properties = child(key);
    } else if (key.name == "propertyNames") {
      schema.property_names = child(key);
    } else {
      return false;
    }
    return true;
  }

  const Json& root_;
  Effort& effort_;
  std::deque<Schema> schemas_;
  std::map<const Json*, Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
};

}  // namespace

std::deque<Schema> read_schemas(std::string_view text, Effort& effort) {
  if (text.size() > kMaxSchemaBytes) {
    fail(ErrorKind::invalid_argument, "a schema may have at most {} bytes, but has {}",
         kMaxSchemaBytes, text.size());
  }
  const Json root = parse_json(text, "the schema", ErrorKind::invalid_argument);
  return SchemaReader(root, effort).read();
}

}  // namespace paceline::grammar
