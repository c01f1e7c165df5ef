#pragma once

#include <map>
#include <vector>

#include "grammar/schema.h"

namespace paceline::grammar {

/// Schemas that must all hold. An empty list allows anything.
using Schemas = std::vector<const Schema*>;

/// One alternative for a value: the own keywords of all its parts, with references and unions
/// already multiplied out.
struct Shape {
  Schemas parts;

  unsigned types() const;
  NumberRange range() const;
  /// The numbers allowed, if some part lists them.
  std::optional<std::vector<Schema::NumberLiteral>> listed_numbers() const;
  Schemas item(std::size_t index) const;
  Schemas property(const std::string& name) const;
  /// What the parts hold in one of their fields, less the nulls.
  Schemas all(const Schema* Schema::*field) const;
  int greatest(int Schema::*field) const;
  int least(int Schema::*field) const;
};

/// Answers questions about the values that schemas allow.
class Shapes {
 public:
  explicit Shapes(Effort& effort) : effort_(effort) {}

  const std::vector<Shape>& of(const Schemas& schemas);
  /// The contents of the shape's strings. Shapes that say the same of strings often share one.
  const Dfa& strings(const Shape& shape);
  /// `oneOf` is run as `anyOf`, so this throws unless no value can match two of its branches.
  void check_exclusive(const Schema& schema);

 private:
  void narrow(std::vector<Shape>& shapes, const Schema& schema, int depth);
  /// False only if no value fits. Looks `depth` levels into required members and items.
  bool may_have_value(const Schemas& schemas, int depth);
  bool may_have_value(const Shape& shape, int depth);

  Effort& effort_;
  std::map<Schemas, std::vector<Shape>> shapes_;
  std::map<Schemas, Dfa> strings_;
  std::deque<Schema> without_unions_;  ///< Kept, because the maps above know them by address.
};

}  // namespace paceline::grammar
