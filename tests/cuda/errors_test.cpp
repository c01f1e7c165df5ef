#include <gmock/gmock.h>

#include <cstdlib>

#include "backend/cuda/kernels.h"
#include "backend/cuda/memory.h"
#include "cuda/on_gpu.h"
#include "engine/core.h"
#include "error_message.h"

namespace paceline {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// For what the driver decides once for a whole process.
void expect_in_new_process(FunctionRef<std::string()> action, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        std::fputs(action().c_str(), stderr);
        std::_Exit(0);
      },
      testing::ExitedWithCode(0), pattern);
}

TEST(Cards, ThatAreAbsentGiveAnErrorAndNoFallBack) {
  expect_in_new_process(
      [] {
        setenv("CUDA_VISIBLE_DEVICES", "", 1);
        return error_message(ErrorKind::device, [] { make_backend({.device = "cuda"}); });
      },
      "needs an NVIDIA (driver|GPU)");
}

TEST(Cards, OfAnotherGenerationAreNamed) {
  EXPECT_THAT(error_message(ErrorKind::device,
                            [] {
                              cuda::require_supported({"Tesla T4", 7, 5});
                            }),
              AllOf(HasSubstr("capability 9.0"), HasSubstr("Tesla T4 has 7.5")));
  EXPECT_THROW(cuda::require_supported({"B200", 10, 0}), Error);
  EXPECT_NO_THROW(cuda::require_supported({"H200", 9, 0}));
}

using GpuErrors = OnGpu;

TEST_F(GpuErrors, WeightsThatDoNotFitAreRefusedWithBothSizes) {
  const Architecture config = llama_of({1000, 4096, 4096, 4000, 6, 2, 64, 2048}).build();
  const auto checkpoint = make_random_checkpoint(config, 1);
  EXPECT_THAT(error_message(ErrorKind::device,
                            [&] { load_weights(*gpu, config, *checkpoint, WeightType::bf16); }),
              testing::ContainsRegex("need [0-9]+ MiB, but only [0-9]+ MiB"));
}

TEST_F(GpuErrors, RunningOutOfMemoryLeavesTheBackEndUsable) {
  EXPECT_THAT(error_message(ErrorKind::device, [&] { gpu->make_rows(1 << 20, 1 << 20); }),
              HasSubstr("out of GPU memory: 4194304 MiB"));
  EXPECT_NO_THROW(random_model(*gpu, small_config(), {1, 1, 1, 32}));
}

TEST_F(GpuErrors, TooLargeAHeadIsRefused) {
  EXPECT_THAT(error_message(ErrorKind::bad_model,
                            [&] {
                              gpu->make_kv_store({KvType::f16, 1, 1, 512, 1});
                            }),
              HasSubstr("at most 256, not 512"));
}

TEST_F(GpuErrors, AFaultEndsRequestsWithTheirTokensSoFar) {
  expect_in_new_process(
      [&] {
        const auto model = random_model(*gpu, small_config(), {8, 32, 32, 256});
        CostModel costs;
        EngineCore engine({*model, TextCodec::of_bytes(), costs});
        const Request request{"hello", {.max_tokens = 100, .ignore_eos = true}};
        const std::array handles{engine.submit(request), engine.submit(request)};
        for (int step = 0; step < 5; ++step) engine.step();

        cuda::draw(nullptr, nullptr, 1, 1);  // A kernel that follows a null pointer.
        cudaDeviceSynchronize();
        while (engine.step()) {
        }
        std::string report;
        for (const RequestHandle& handle : handles) {
          const Choice& choice = handle.result().choices[0];
          report += std::string(to_string(choice.finish)) + " after " +
                    std::to_string(choice.token_ids.size()) + ", ";
        }
        return report + handles[0].result().error;
      },
      "error after 5, error after 5, the GPU failed while .*illegal memory access");
}

}  // namespace
}  // namespace paceline
