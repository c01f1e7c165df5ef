// Walks both tables, so that a new row is tested on every surface without a line here.
// tests/python/test_python_options.py does the same from outside.

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/options.h"
#include "decode/rules.h"
#include "openai/option_fields.h"
#include "openai/request.h"
#include "options/checks.h"
#include "options/flags.h"
#include "options/precisions.h"
#include "scratch_folder.h"

namespace paceline {
namespace {

using openai::Json;

/// The ways in, for each of the two structs.
template <class Owner>
struct Surfaces;

template <>
struct Surfaces<SamplingParams> {
  static auto table() { return sampling_table(); }
  static auto flags(SamplingParams& params) { return cli::sampling_options(params); }
  static SamplingParams from_json(Json body) {
    body["prompt"] = "a";
    const openai::ParsedRequest parsed = openai::parse_request(body);
    EXPECT_THAT(parsed.unknown_fields, testing::IsEmpty());
    return parsed.request.params;
  }
  static void use(const SamplingParams& params) {
    make_rules(params, {}, {.vocabulary = 1 << 20, .context = 100, .pool_tokens = 100});
  }
};

template <>
struct Surfaces<EngineOptions> {
  static auto table() { return engine_table(); }
  static auto flags(EngineOptions& options) { return cli::engine_options(options); }
  static EngineOptions from_json(const Json& body) {
    openai::ObjectReader reader(openai::Field(&body, ""));
    EngineOptions options;
    openai::read_options(reader, table(), options);
    return options;
  }
  static void use(const EngineOptions& options) {
    const ScratchFolder no_model;
    const Engine engine(no_model.path(), options);
  }
};

/// A value in range, which is not `initial`.
OptionValue example_of(const OptionSpec& spec, const OptionValue& initial) {
  switch (spec.type) {
    case OptionType::boolean:
      return initial != OptionValue(true);
    case OptionType::integer: {
      const OptionValue high = static_cast<std::int64_t>(spec.range.value().high);
      return high != initial ? high : static_cast<std::int64_t>(spec.range->low);
    }
    case OptionType::number:
      return static_cast<float>(spec.range.value().high) * 0.75F;
    case OptionType::seed:
    case OptionType::size:
      return std::uint64_t{1} << 40;
    case OptionType::word:
      return std::int64_t{initial == OptionValue(std::int64_t{1}) ? 0 : 1};
    case OptionType::text:
    case OptionType::file_text:
      return std::string(spec.words.empty() ? "example" : spec.words.back());
    case OptionType::texts:
    case OptionType::names:
      return std::vector<std::string>{"example"};
    case OptionType::token_ids:
      return std::vector<TokenId>{3, 4};
    case OptionType::token_biases:
      break;
  }
  return std::map<TokenId, float>{{3, 0.5F}};
}

/// The nearest values that are out of range, and that every surface can spell.
std::vector<OptionValue> near_misses(const OptionSpec& spec) {
  if (spec.type == OptionType::text && !spec.words.empty()) return {std::string("other")};
  if (spec.type == OptionType::token_ids) return {std::vector<TokenId>{-1}};
  if (!spec.range) return {};
  const auto [low, high] = *spec.range;
  const float above = std::nextafter(static_cast<float>(high), INFINITY);
  switch (spec.type) {
    case OptionType::integer:
      if (high == kNoLimit) return {static_cast<std::int64_t>(low - 1)};
      return {static_cast<std::int64_t>(low - 1), static_cast<std::int64_t>(high + 1)};
    case OptionType::number:
      return {std::nextafter(static_cast<float>(low), -INFINITY), above};
    case OptionType::size:
      return {static_cast<std::uint64_t>(high + 1)};
    case OptionType::texts:
      return {std::vector{std::string(static_cast<std::size_t>(high + 1), 'x')}};
    case OptionType::token_biases:
      return {std::map<TokenId, float>{{3, above}}};
    default:
      ADD_FAILURE() << spec.name << " has a range, which its type does not use";
      return {};
  }
}

template <class Function>
std::string refusal_by(const Function& function) {
  try {
    function();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
    return error.what();
  }
  return "accepted";
}

template <class Owner>
class EveryRow : public testing::Test {
 protected:
  using Ways = Surfaces<Owner>;
  using Row = OptionRow<Owner>;

  static OptionValue initial(const Row& row) { return row.member.get(Owner{}); }
  static std::string flag_name(const Row& row) {
    return describe_flag(row.spec, initial(row)).name;
  }

  static Owner through_json(const Row& row, std::string_view key, const OptionValue& value) {
    return Ways::from_json({{key, openai::option_json(row.spec, value)}});
  }

  Owner through_flag(const Row& row, const OptionValue& value) const {
    Json json = openai::option_json(row.spec, value);
    if (json.is_array()) json = Json(json[0]);
    std::string text = json.is_string() ? json.get<std::string>() : json.dump();
    if (row.spec.type == OptionType::file_text) text = folder_.write("text", text);
    Owner owner;
    const cli::Options flags = Ways::flags(owner);
    const auto flag = std::ranges::find(flags, flag_name(row), &cli::Option::name);
    const cli::Option& found = flags.at(flag - flags.begin());
    found.set(text);
    found.check();
    return owner;
  }

  static void expect_only(const Row& changed, const OptionValue& value, const Owner& owner) {
    for (const Row& row : Ways::table()) {
      EXPECT_TRUE(row.member.get(owner) == (&row == &changed ? value : initial(row)))
          << row.spec.name << ", after setting " << changed.spec.name;
    }
  }

 private:
  ScratchFolder folder_;
};

using Owners = testing::Types<SamplingParams, EngineOptions>;
TYPED_TEST_SUITE(EveryRow, Owners);

TYPED_TEST(EveryRow, SetsItsOwnMemberFromItsFlagItsFieldAndItsAliases) {
  for (const auto& row : Surfaces<TypeParam>::table()) {
    const OptionValue value = example_of(row.spec, this->initial(row));
    ASSERT_FALSE(value == this->initial(row)) << row.spec.name;
    if (row.spec.has_flag) this->expect_only(row, value, this->through_flag(row, value));
    if (!row.spec.has_field) continue;
    this->expect_only(row, value, this->through_json(row, row.spec.name, value));
    for (const std::string_view alias : row.spec.aliases) {
      if (!alias.empty()) this->expect_only(row, value, this->through_json(row, alias, value));
    }
  }
}

TYPED_TEST(EveryRow, IsRefusedInTheSameWordsOnEverySurface) {
  using Ways = Surfaces<TypeParam>;
  for (const auto& row : Ways::table()) {
    for (const OptionValue& value : near_misses(row.spec)) {
      TypeParam owner;
      row.member.set(owner, value);
      const std::string refusal = refusal_by([&] { Ways::use(owner); });
      ASSERT_THAT(refusal, testing::StartsWith(std::string(row.spec.name) + " "));
      if (row.spec.has_field) {
        EXPECT_EQ(refusal_by([&] { Ways::use(this->through_json(row, row.spec.name, value)); }),
                  refusal);
      }
      if (row.spec.has_flag) {
        EXPECT_EQ(refusal_by([&] { this->through_flag(row, value); }),
                  this->flag_name(row) + refusal.substr(row.spec.name.size()));
      }
    }
  }
}

TYPED_TEST(EveryRow, SaysWhatItsDefaultIsExactlyWhereTheStructDoesNot) {
  for (const auto& row : Surfaces<TypeParam>::table()) {
    const OptionValue value = this->initial(row);
    const bool is_unset = value == OptionValue() || value == OptionValue(std::string());
    EXPECT_EQ(!row.spec.default_text.empty(), is_unset) << row.spec.name;
  }
}

/// Converts to any member, so that an aggregate's members can be counted by initialising them.
struct AnyMember {
  template <class T>
  operator T() const;
};

template <class Struct, class... Members>
constexpr std::size_t count_members() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return count_members<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

TEST(Tables, HaveARowForEveryMemberButThoseThatTheyExcuse) {
  EXPECT_EQ(sampling_table().size() + 2, count_members<SamplingParams>());
  EXPECT_EQ(engine_table().size() + 2, count_members<EngineOptions>());
}

TEST(Precisions, HaveTheNamesOfTheirEnumerators) {
  using enum WeightType;
  EXPECT_THAT((std::array{name_of(f32), name_of(bf16), name_of(q8), name_of(q4), name_of(stored)}),
              testing::ElementsAre("f32", "bf16", "q8", "q4", "stored"));
  EXPECT_THAT((std::array{name_of(KvType::f32), name_of(KvType::f16), name_of(KvType::bf16),
                          name_of(KvType::q8)}),
              testing::ElementsAre("f32", "f16", "bf16", "q8"));
}

}  // namespace
}  // namespace paceline
