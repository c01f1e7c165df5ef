// The operation suite in tests/backend uses small matrices. These are large enough to reach every
// tile shape, several laps of the ring, and several tiles for one thread block.

#include <cmath>
#include <cstring>
#include <random>
#include <set>

#include "backend/cuda/tiling.h"
#include "cuda/on_gpu.h"

namespace paceline {
namespace {

std::vector<float> normal_values(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

class Products : public OnGpu {
 protected:
  static constexpr int kMostRows = 2040;

  void check_every_row_count(int outputs, int inputs, WeightType type) {
    SCOPED_TRACE(testing::Message() << outputs << " x " << inputs << ", type " << int(type));
    const std::vector<float> weights = normal_values(std::size_t{1} * outputs * inputs, 1);
    const std::vector<float> rows = normal_values(std::size_t{kMostRows} * inputs, 2);
    const TensorView tensor{
        ElementType::f32, {outputs, inputs}, reinterpret_cast<const std::byte*>(weights.data())};
    const auto matrix = gpu->load_matrix({&tensor, 1}, Fusion::stacked, type);
    const auto input = gpu->make_rows(kMostRows, inputs);
    gpu->write_rows(*input, rows);

    const std::vector<float> whole = multiply(*matrix, *input, kMostRows, outputs);
    double worst = 0;
    for (std::size_t i = 0; i < whole.size(); i += 997) {
      double sum = 0;
      for (int k = 0; k < inputs; ++k) {
        sum += double{weights[i % outputs * inputs + k]} * rows[i / outputs * inputs + k];
      }
      if (!(std::abs(whole[i] - sum) <= worst)) worst = std::abs(whole[i] - sum);
    }
    EXPECT_LT(worst / std::sqrt(inputs), type == WeightType::q8 ? 0.035 : 0.015);

    for (const int count : {1, 7, 9, 16, 17, 32, 40, 64, 100, 128, 250, 300, 513, 1900}) {
      const std::vector<float> part = multiply(*matrix, *input, count, outputs);
      EXPECT_EQ(std::memcmp(part.data(), whole.data(), part.size() * sizeof(float)), 0)
          << count << " rows";
      const cuda::MatrixView shape{.type = type, .outputs = outputs, .inputs = inputs};
      tile_rows.insert(cuda::choose_tiling(shape, count, cuda::find_card().multiprocessors).rows);
    }
  }

  std::vector<float> multiply(const Matrix& matrix, const Rows& input, int rows, int outputs) {
    const auto output = gpu->make_rows(rows, outputs);
    const auto pass = gpu->make_pass({kMostRows, 1});
    Batch batch(1);
    batch.add_sequence(std::array{0}, 0, std::array{0});
    gpu->run(*pass, batch, *gpu->make_picks(), [&] {
      gpu->project(*pass,
                   {.input = &input, .weights = &matrix, .output = output.get(), .rows = rows});
    });
    std::vector<float> values(std::size_t{1} * rows * outputs);
    gpu->read_rows(*output, values);
    return values;
  }

  std::set<int> tile_rows;
};

TEST_F(Products, EveryTileShapeGivesTheSameBits) {
  for (const WeightType type : {WeightType::bf16, WeightType::q8}) {
    tile_rows.clear();
    check_every_row_count(2000, 4200, type);
    check_every_row_count(20001, 520, type);
    EXPECT_EQ(tile_rows, (std::set{8, 16, 32, 64, 128, 256}));
  }
}

}  // namespace
}  // namespace paceline
