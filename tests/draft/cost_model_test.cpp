#include "draft/cost_model.h"

#include <gtest/gtest.h>

#include <random>

#include "draft/machines.h"

namespace paceline {
namespace {

PassSize pass_of(int rows) { return {rows, std::min(rows, 32), rows * 200, 200}; }

class Costs : public testing::TestWithParam<Machine> {};

INSTANTIATE_TEST_SUITE_P(Machines, Costs,
                         testing::Values(kVectorMachine, kTileMachine, kExpertMachine));

TEST_P(Costs, AreLearnedWhileTheMachineDriftsAndIsInterrupted) {
  const Machine& machine = GetParam();
  CostModel costs(machine.experts);
  std::mt19937 random(3);
  double drift = 1;
  for (int step = 0; step < 600; ++step) {
    if (step % 100 == 0) drift = step % 200 == 0 ? 1 : 1.3;
    const PassSize size = pass_of(step % 50 == 0 ? 300 : 1 + static_cast<int>(random() % 32));
    costs.observe(size, machine.seconds(size) * drift * (step % 37 == 0 ? 5 : 1));
  }
  for (const int rows : {1, 2, 4, 8, 12, 16, 17, 32, 300}) {
    const PassSize size = pass_of(rows);
    EXPECT_NEAR(costs.seconds(size) / (machine.seconds(size) * drift), 1, 0.08) << rows;
  }
}

TEST_P(Costs, KeepTheirShapeWhenOnlyOneSizeRunsAndTheMachineSlows) {
  const Machine& machine = GetParam();
  CostModel costs(machine.experts);
  for (int step = 0; step < 200; ++step)
    costs.observe(pass_of(4 + step % 8), machine.seconds(pass_of(4 + step % 8)));
  for (int step = 0; step < 50; ++step) costs.observe(pass_of(8), 2 * machine.seconds(pass_of(8)));
  for (const int rows : {4, 8, 11})
    EXPECT_NEAR(costs.seconds(pass_of(rows)) / machine.seconds(pass_of(rows)), 2, 0.2) << rows;
}

TEST(CostModel, KnowsBeforeAnyGuessThatExpertsMakeTheFirstRowsDear) {
  CostModel costs(kExpertMachine.experts);
  for (const int rows : {500, 1, 1, 1})
    costs.observe(pass_of(rows), kExpertMachine.seconds(pass_of(rows)));
  EXPECT_GT(costs.hoped_extra_seconds(pass_of(1), pass_of(2)), 0.25 * costs.seconds(pass_of(1)));
  EXPECT_LT(costs.seconds(pass_of(13)) - costs.seconds(pass_of(12)),
            0.5 * (costs.seconds(pass_of(2)) - costs.seconds(pass_of(1))));
}

TEST(CostModel, GivesAPromptMoreRowsTheFewerExpertsEachReads) {
  EXPECT_EQ(CostModel().least_prompt_rows(), 64);
  for (const auto& [one_in, rows] : {std::pair{2, 64}, {8, 128}, {16, 256}, {64, 256}})
    EXPECT_EQ(CostModel({.chosen = 1.0 / one_in, .passes = 3}).least_prompt_rows(), rows);
}

TEST(CostModel, StaysPositiveAndRisingOnTimingsThatMakeNoSense) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CostModel costs;
    std::mt19937 random(seed);
    for (int step = 0; step < 300; ++step) {
      costs.observe(pass_of(1 << random() % 10), std::exp(-static_cast<double>(random() % 14)));
      double before = 0;
      for (const int rows : {1, 2, 17, 512}) {
        const double seconds = costs.seconds(pass_of(rows));
        ASSERT_TRUE(std::isfinite(seconds) && seconds > 0 && seconds >= before) << seed;
        before = seconds;
      }
    }
  }
}

}  // namespace
}  // namespace paceline
