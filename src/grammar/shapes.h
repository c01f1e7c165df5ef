#pragma once

#include <map>
#include <vector>

#include "grammar/schema.h"

namespace paceline::grammar {

/// One alternative for a value: the own keywords of all its parts, with references and unions
/// already multiplied out.
struct Shape {
  Schemas parts;
  std::vector<Schema::Condition> conditions;  ///< Those not yet turned into parts.

  /// Roughly the steps that it takes to copy, or to answer one of the questions below.
  std::size_t weight() const;
  unsigned types() const;
  NumberRange range() const;
  /// The numbers or strings allowed, if some part lists them.
  std::optional<std::vector<Schema::NumberLiteral>> listed_numbers() const;
  std::optional<std::vector<std::string>> listed_strings() const;
  Schemas item(std::size_t index) const;
  Schemas property(const std::string& name) const;
  /// Declared properties, then those that are only required.
  std::vector<std::string> property_names() const;
  /// Whether it says which keys to expect. Given the chance, models invent others.
  bool lists_properties() const;
  /// What the parts hold in one of their fields, less the nulls.
  Schemas all(const Schema* Schema::*field) const;
  int greatest(int Schema::*field) const;
  int least(int Schema::*field) const;
};

/// Answers questions about the values that schemas allow.
class Shapes {
 public:
  /// Conditions split a shape into at most `most_cases`. The values of the others are not written.
  Shapes(Workspace& workspace, int most_cases) : workspace_(workspace), most_cases_(most_cases) {}

  /// Shapes without conditions, whose every value is valid. Some valid values may be missing.
  const std::vector<Shape>& of(const Schemas& schemas) { return settled(schemas, 0); }
  /// The contents of the shape's strings, which may yet be too long for its `maxLength`.
  const Dfa& strings(const Shape& shape);

 private:
  /// How hard to look for a reason that no value fits.
  struct Search {
    int levels;   ///< Into required members and items.
    int nesting;  ///< Of the calls of `settled` under way, or -1 to pass over conditions.
  };

  const std::vector<Shape>& outlines(const Schemas& schemas);
  void narrow(std::vector<Shape>& shapes, const Schema* schema, int depth = 0);
  void narrow_by_union(std::vector<Shape>& shapes, const Schema& schema,
                       const Schema::Union& choice, int depth);

  const std::vector<Shape>& settled(const Schemas& schemas, int nesting);
  void settle(const Shape& outline, int nesting, std::vector<Shape>& cases);
  std::vector<Shape> split(const Shape& shape, const Schema::Condition& condition, int nesting);
  std::vector<Shape> possible(const Shape& shape, const Schemas& further, int nesting);

  /// These are false only if no value fits.
  bool may_match(const Shape& shape, const Schema* test);
  bool may_have_value(const Schemas& schemas, Search search);
  bool may_have_value(const Shape& shape, Search search);
  bool may_have_scalar(const Shape& shape);

  Workspace& workspace_;
  const int most_cases_;
  std::map<Schemas, std::vector<Shape>> outlines_;  ///< Still with their conditions.
  std::map<Schemas, std::vector<Shape>> settled_;
};

}  // namespace paceline::grammar
