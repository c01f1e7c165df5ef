#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/every_backend.h"
#include "base/half.h"

namespace paceline {
namespace {

constexpr WeightType kWeightTypes[] = {WeightType::f32, WeightType::bf16, WeightType::q8};
constexpr float kEpsilon = 1e-5F;

/// Two tensors, stacked or gated, and how their product is used.
struct Product {
  int outputs;  ///< Of each tensor.
  int inputs;
  Fusion fusion = Fusion::stacked;
  bool normed = false;
  bool accumulate = false;
  bool biased = false;
  Gate gate = Gate::silu;

  Values first = normal_values(outputs * inputs, 1, 1 / std::sqrt(static_cast<float>(inputs)));
  Values second = normal_values(outputs * inputs, 2, 1 / std::sqrt(static_cast<float>(inputs)));
  Values norm = normal_values(inputs, 3);
  Values bias = normal_values(2 * outputs, 4);
  static constexpr float kResidual = 0.5F;

  int width() const { return fusion == Fusion::gated ? outputs : 2 * outputs; }

  std::vector<double> expected(const Values& input) const {
    std::vector<double> result;
    for (std::size_t start = 0; start < input.size(); start += inputs) {
      std::vector<double> x(&input[start], &input[start] + inputs);
      double squares = 0;
      for (const double value : x) squares += value * value;
      for (int i = 0; normed && i < inputs; ++i)
        x[i] *= norm[i] / std::sqrt(squares / inputs + kEpsilon);
      const auto dot = [&](int output) {
        const float* weights = &(output < outputs ? first : second)[output % outputs * inputs];
        return std::inner_product(x.begin(), x.end(), weights, biased ? bias[output] : 0.0);
      };
      for (int output = 0; output < width(); ++output) {
        double y = dot(output);
        if (fusion == Fusion::gated) y = activate(gate, y) * dot(outputs + output);
        result.push_back(y + (accumulate ? kResidual : 0));
      }
    }
    return result;
  }
};

class LoadedProduct {
 public:
  LoadedProduct(Backend& backend, const Product& product, WeightType type,
                const std::vector<TensorView>& tensors)
      : backend_(backend),
        product_(product),
        norm_(backend.load_vector(product.norm)),
        bias_(product.biased ? backend.load_vector(product.bias) : nullptr),
        matrix_(backend.load_matrix(tensors, product.fusion, type)) {}
  LoadedProduct(Backend& backend, const Product& product, WeightType type)
      : LoadedProduct(
            backend, product, type,
            {view_of(product.first, product.inputs), view_of(product.second, product.inputs)}) {}

  Values embedding(TokenId token) const {
    Batch batch(1);
    batch.add_sequence(std::vector<BlockId>{0}, 0, {&token, 1});
    const auto pass = backend_.make_pass({1, 1});
    const auto output = backend_.make_rows(1, product_.inputs);
    backend_.run(*pass, batch, *backend_.make_picks(),
                 [&] { backend_.embed(*pass, *matrix_, *output); });
    Values result(product_.inputs);
    backend_.read_rows(*output, result);
    return result;
  }

  Values operator()(std::span<const float> values) const {
    const int rows = static_cast<int>(values.size()) / product_.inputs;
    const auto input = backend_.make_rows(rows, product_.inputs);
    const auto output = backend_.make_rows(rows, product_.width());
    Values result(rows * product_.width(), Product::kResidual);
    backend_.write_rows(*input, values);
    backend_.write_rows(*output, result);

    Batch batch(rows);
    batch.add_sequence(std::vector<BlockId>(rows), 0, std::vector<TokenId>(rows));
    const auto pass = backend_.make_pass({rows, rows});
    backend_.run(*pass, batch, *backend_.make_picks(), [&] {
      backend_.project(
          *pass, {input.get(), product_.normed ? norm_.get() : nullptr, kEpsilon, matrix_.get(),
                  output.get(), product_.accumulate, rows, bias_.get(), product_.gate});
    });
    backend_.read_rows(*output, result);
    return result;
  }

 private:
  Backend& backend_;
  const Product& product_;
  std::unique_ptr<Vector> norm_;
  std::unique_ptr<Vector> bias_;
  std::unique_ptr<Matrix> matrix_;
};

const std::vector<Product>& products() {
  static const std::vector<Product> all = {
      {.outputs = 21, .inputs = 72, .normed = true},
      {.outputs = 37, .inputs = 150, .accumulate = true},
      {.outputs = 50, .inputs = 72, .fusion = Fusion::gated, .normed = true},
      {.outputs = 3, .inputs = 7},
      {.outputs = 16, .inputs = 1120, .normed = true}};
  return all;
}

std::vector<WeightType> every_type(const Backend& backend) {
  std::vector<WeightType> types(std::begin(kWeightTypes), std::end(kWeightTypes));
  if (backend.has(Feature::coded_weights)) types.push_back(WeightType::q4);
  return types;
}

using Projecting = BackendTest;
FOR_EVERY_BACKEND(Projecting);

TEST_P(Projecting, MatchesTheFormula) {
  constexpr double kTolerances[] = {3e-6, 8e-3, 2e-2};
  for (const Product& product : products()) {
    const Values input = normal_values(11 * product.inputs, 4);
    const std::vector<double> expected = product.expected(input);
    for (const WeightType type : kWeightTypes) {
      EXPECT_LT(relative_error(LoadedProduct(*backend, product, type)(input), expected),
                kTolerances[static_cast<int>(type)])
          << "type " << static_cast<int>(type) << ", inputs " << product.inputs;
    }
  }
}

TEST_P(Projecting, GivesARowTheSameBitsAmongAnyOthers) {
  constexpr int kRows = 139;
  for (const Product& product : products()) {
    const Values input = normal_values(kRows * product.inputs, 5);
    for (const WeightType type : every_type(*backend)) {
      const LoadedProduct run(*backend, product, type);
      const Values together = run(input);
      for (const int count : {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 33, 65}) {
        ASSERT_TRUE(same_bits(run(rows_of(input, product.inputs, count, count)),
                              rows_of(together, product.width(), count, count)))
            << "type " << static_cast<int>(type) << ", " << count << " rows";
      }
    }
  }
}

TEST_P(Projecting, GivesTheBitsOfTheReferenceOnAnyProcessor) {
  if (!on_cpu()) GTEST_SKIP() << "only processors promise the reference's bits";
  const auto reference = make_reference();
  for (const Product& product : products()) {
    Values input = normal_values(13 * product.inputs, 6);
    // Outliers, an empty row, and rows at both ends of the range.
    for (int i = 0; i < product.inputs; ++i) {
      input[i] *= i % 5 == 0 ? 1e4F : 1;
      input[product.inputs + i] = 0;
      input[2 * product.inputs + i] *= 1e-38F;
      input[3 * product.inputs + i] = i % 2 == 0 ? 1e9F : -1e9F;
    }
    for (const WeightType type : {WeightType::f32, WeightType::q8, WeightType::q4}) {
      EXPECT_TRUE(same_bits(LoadedProduct(*backend, product, type)(input),
                            LoadedProduct(*reference, product, type)(input)));
    }
  }
}

TEST_P(Projecting, GivesTheSameBitsOnManyThreads) {
  if (!on_cpu()) GTEST_SKIP() << "only processors have threads";
  const auto many = make_backend({.threads = 64, .isa = GetParam().isa});
  const Product& product = products().back();
  for (const int rows : {3, 75}) {
    const Values input = normal_values(rows * product.inputs, 13);
    for (const WeightType type : every_type(*backend)) {
      EXPECT_TRUE(same_bits(LoadedProduct(*many, product, type)(input),
                            LoadedProduct(*backend, product, type)(input)));
    }
  }
}

TEST_P(Projecting, AddsBiasesAndGatesByGelu) {
  const auto reference = make_reference();
  for (const Product& product :
       {Product{.outputs = 37, .inputs = 50, .accumulate = true, .biased = true},
        Product{.outputs = 21, .inputs = 50, .fusion = Fusion::gated, .biased = true},
        Product{.outputs = 21, .inputs = 50, .fusion = Fusion::gated, .gate = Gate::gelu}}) {
    const Values input = normal_values(11 * product.inputs, 5, 3);
    const LoadedProduct loaded(*backend, product, WeightType::f32);
    const Values result = loaded(input);
    EXPECT_LT(relative_error(result, product.expected(input)), 3e-6);
    EXPECT_TRUE(
        same_bits(loaded(rows_of(input, product.inputs, 9)), rows_of(result, product.width(), 9)));
    EXPECT_TRUE(!on_cpu() ||
                same_bits(result, LoadedProduct(*reference, product, WeightType::f32)(input)));
  }
}

TEST_P(Projecting, DoesNotSaturateOnTheLargestBytes) {
  // All of a constant row's bytes are the largest; where rows are rotated, all of a spike's are.
  Product product{.outputs = 2, .inputs = 128};
  Values input(2 * 128);
  for (int i = 0; i < 128; ++i) {
    input[i] = product.first[i] = !on_cpu() || i == 5 ? 1 : 0;
    input[128 + i] = product.first[128 + i] = -input[i];
  }
  product.second = product.first;
  for (const WeightType type : every_type(*backend)) {
    EXPECT_LT(
        relative_error(LoadedProduct(*backend, product, type)(input), product.expected(input)),
        8e-3);
  }
}

TEST_P(Projecting, KeepsAnOutlierFromCoarseningItsNeighbours) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end rotates its weights";
  // With a scale for each 32 weights and no rotation, the others would be off by 0.11 or more.
  for (const int inputs : {32, 64, 96, 128}) {
    Product product{.outputs = 1, .inputs = inputs};
    product.first = normal_values(inputs, 12);
    product.first[7] = 100;
    Values rounded = LoadedProduct(*backend, product, WeightType::q8).embedding(0);
    rounded[7] = product.first[7] = 0;
    const std::vector<double> weights(product.first.begin(), product.first.end());
    EXPECT_LT(relative_error(rounded, weights), 0.06) << inputs;
  }
}

TEST_P(Projecting, KeepsNanVisibleAndInItsOwnRow) {
  const Product& product = products()[1];
  const Values input = normal_values(3 * product.inputs, 7);
  Values poisoned = input;
  poisoned[product.inputs + 40] = std::nanf("");
  for (const WeightType type : every_type(*backend)) {
    const LoadedProduct run(*backend, product, type);
    const Values clean = run(input);
    const Values result = run(poisoned);
    for (const int row : {0, 2}) {
      EXPECT_TRUE(
          same_bits(rows_of(result, product.width(), row), rows_of(clean, product.width(), row)));
    }
    for (const float value : rows_of(result, product.width(), 1)) EXPECT_TRUE(std::isnan(value));
  }
}

TEST_P(Projecting, EmbedsFromEveryElementType) {
  constexpr int kTokens = 45;
  constexpr int kWidth = 72;
  Values table = normal_values(kTokens * kWidth, 8);
  std::vector<std::uint16_t> f16;
  std::vector<std::uint16_t> bf16;
  for (float& value : table) {
    value = f16_to_float(float_to_f16(bf16_to_float(float_to_bf16(value))));  // Exact in all three.
    f16.push_back(float_to_f16(value));
    bf16.push_back(float_to_bf16(value));
  }
  const TensorView views[] = {
      view_of(table, kWidth),
      {ElementType::f16, {kTokens, kWidth}, reinterpret_cast<const std::byte*>(f16.data())},
      {ElementType::bf16, {kTokens, kWidth}, reinterpret_cast<const std::byte*>(bf16.data())}};
  const std::vector<TokenId> tokens = {44, 0, 31, 32, 0};
  Batch batch(1);
  batch.add_sequence(std::vector<BlockId>{0}, 0, tokens);

  for (const TensorView& view : views) {
    for (const WeightType type : kWeightTypes) {
      const auto matrix = backend->load_matrix({&view, 1}, Fusion::stacked, type);
      const auto pass = backend->make_pass({5, 5});
      const auto output = backend->make_rows(5, kWidth);
      backend->run(*pass, batch, *backend->make_picks(),
                   [&] { backend->embed(*pass, *matrix, *output); });
      Values result(5 * kWidth);
      backend->read_rows(*output, result);
      for (std::size_t i = 0; i < result.size(); ++i) {
        ASSERT_NEAR(result[i], table[tokens[i / kWidth] * kWidth + i % kWidth],
                    type == WeightType::q8 ? 0.03 : 0);
      }
    }
  }
}

/// Random bytes of a type, with weights of moderate size. `values` receives what they stand for.
std::vector<std::byte> random_tensor(ElementType type, Values& values, std::mt19937& random) {
  const ElementFormat& format = format_of(type);
  std::vector<std::byte> bytes(stored_bytes(type, values.size()));
  for (std::size_t first = 0; first < values.size(); first += format.unit_elements) {
    const auto unit = std::span(bytes).subspan(stored_bytes(type, first), format.unit_bytes);
    const auto weights = std::span(values).subspan(first, format.unit_elements);
    do {
      for (std::byte& byte : unit) byte = static_cast<std::byte>(random());
      read_floats(type, unit.data(), weights.size(), weights.data());
    } while (!std::ranges::all_of(weights, [](float weight) { return std::abs(weight) < 4; }));
  }
  return bytes;
}

TEST_P(Projecting, KeepsEveryStoredFormatAsItIs) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end runs GGUF's formats";
  const auto reference = make_reference();
  constexpr int kInputs = 768;
  std::mt19937 random(9);
  for (int index = 1; index < kElementTypes; ++index) {
    const auto type = static_cast<ElementType>(index);
    SCOPED_TRACE(format_of(type).name);
    // A fused matrix may change its format midway, as Q4_K_M's values do.
    const ElementType other = is_quantised(type) ? ElementType::q8_0 : type;
    Product product{.outputs = 32, .inputs = kInputs, .normed = true};
    const std::vector<std::byte> first = random_tensor(type, product.first, random);
    const std::vector<std::byte> second = random_tensor(other, product.second, random);
    const std::vector<TensorView> tensors = {{type, {32, kInputs}, first.data()},
                                             {other, {32, kInputs}, second.data()}};
    const LoadedProduct run(*backend, product, WeightType::stored, tensors);
    EXPECT_TRUE(same_bits(run.embedding(21), rows_of(product.first, kInputs, 21)));

    const Values input = normal_values(41 * product.inputs, 10);
    const Values together = run(input);
    EXPECT_LT(relative_error(together, product.expected(input)), 1.2e-2);
    for (const int count : {1, 2, 3, 6, 8, 13}) {
      EXPECT_TRUE(
          same_bits(run(rows_of(input, kInputs, 9, count)), rows_of(together, 64, 9, count)));
    }
    if (type == ElementType::bf16) continue;
    EXPECT_TRUE(same_bits(LoadedProduct(*reference, product, WeightType::stored,
                                        tensors)(rows_of(input, kInputs, 0, 25)),
                          rows_of(together, 64, 0, 25)));
  }
}

TEST_P(Projecting, GatesOneStoredFormatByAnother) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end runs GGUF's formats";
  std::mt19937 random(9);
  Product product{.outputs = 37, .inputs = 96, .fusion = Fusion::gated, .biased = true};
  const std::vector<std::byte> gate = random_tensor(ElementType::q5_1, product.first, random);
  const std::vector<std::byte> up = random_tensor(ElementType::q8_0, product.second, random);
  const LoadedProduct run(
      *backend, product, WeightType::stored,
      {{ElementType::q5_1, {37, 96}, gate.data()}, {ElementType::q8_0, {37, 96}, up.data()}});
  const Values input = normal_values(27 * product.inputs, 10);
  const Values together = run(input);
  EXPECT_LT(relative_error(together, product.expected(input)), 2.4e-2);
  EXPECT_TRUE(same_bits(run(rows_of(input, 96, 9)), rows_of(together, 37, 9)));
}

TEST_P(Projecting, QuantisesToFourBitsBetterThanByRange) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end has q4";
  const auto reference = make_reference();
  for (const Product& product : products()) {
    const Values input = normal_values(5 * product.inputs, 11);
    const Values result = LoadedProduct(*backend, product, WeightType::q4)(input);
    EXPECT_LT(relative_error(result, product.expected(input)), 0.13);
    EXPECT_TRUE(same_bits(result, LoadedProduct(*reference, product, WeightType::q4)(input)));
  }

  // On normal weights, a grid from each block's least to its greatest is off by 0.078.
  const Product product{.outputs = 1, .inputs = 8192};
  const std::vector<double> weights(product.first.begin(), product.first.end());
  EXPECT_LT(relative_error(LoadedProduct(*backend, product, WeightType::q4).embedding(0), weights),
            0.074);
}

}  // namespace
}  // namespace paceline
