#include <gmock/gmock.h>

#include <cmath>

#include "backend/cpu/thread_pool.h"
#include "backend/every_backend.h"
#include "backend/portable_math.h"

namespace paceline {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    cpu::ThreadPool pool(threads);
    std::vector<int> tasks_by_thread(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      pool.run(count, [&](int task, int thread) {
        ++runs[task];
        ++tasks_by_thread.at(thread);
      });
      ASSERT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, OthersTakeTheShareOfAThreadThatIsHeldUp) {
  cpu::ThreadPool pool(2);
  std::atomic<int> others = 0;
  pool.run(10, [&](int task, int /*thread*/) {
    if (task != 0) ++others;
    while (task == 0 && others < 9) std::this_thread::yield();
  });
  EXPECT_EQ(others, 9);
}

TEST(ThreadPool, WakesAfterSleeping) {
  cpu::ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    // No task ends until three threads are at work.
    std::atomic<int> arrived = 0;
    pool.run(3, [&](int /*task*/, int /*thread*/) {
      ++arrived;
      while (arrived < 3) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 3);
  }
}

TEST(PortableMath, AgreesWithTheCLibrary) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int i = 0; i < 10000; ++i) {
    const double x = uniform(random) * (i % 2 == 0 ? 690 : 2);
    ASSERT_NEAR(portable_exp(x) / std::exp(x), 1, 1e-12) << x;
    ASSERT_NEAR(portable_log(std::exp(x)), x, 1e-12) << x;
    const double angle = x * 1e5;
    ASSERT_NEAR(portable_sincos(angle).sine, std::sin(angle), 1e-13) << angle;
    ASSERT_NEAR(portable_sincos(angle).cosine, std::cos(angle), 1e-13) << angle;
  }
  EXPECT_NEAR(portable_log(1 - 0x1p-33) / std::log1p(-0x1p-33), 1, 1e-12);
  EXPECT_EQ(portable_exp(-std::numeric_limits<double>::infinity()), 0);
}

TEST(Registry, NamesWhatItDoesNotKnow) {
  EXPECT_THAT([] { make_backend({.device = "tpu"}); }, ThrowsMessage<Error>(HasSubstr("'tpu'")));
  EXPECT_THAT([] { make_backend({.isa = "mmx"}); },
              ThrowsMessage<Error>(AllOf(HasSubstr("'mmx'"), HasSubstr("reference"))));
  EXPECT_THAT(
      [] {
        make_reference()->make_kv_store({KvType::q8, 1, 1, 608, 1});
      },
      ThrowsMessage<Error>(HasSubstr("up to 576")));
}

}  // namespace
}  // namespace paceline
