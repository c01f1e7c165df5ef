// The CUDA back end against the card's own ceilings, on random weights. See docs/cuda.md.

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

#include "engine/core.h"
#include "measure.h"
#include "model/decoder.h"
#include "model/random_checkpoint.h"

namespace paceline::bench {
namespace {

constexpr int kPromptTokens = 128;
constexpr int kNewTokens = 128;
constexpr int kLongPrompt = 4096;
constexpr int kMostStreams = 64;
constexpr int kStepsPerSchedule = 8;
constexpr KvType kKvType = KvType::f16;
constexpr ModelLimits kLimits{
    .pool_blocks = 1024, .rows = kLongPrompt, .logit_rows = kMostStreams, .context = 8192};

struct Shape {
  std::string_view name;
  LlamaSizes sizes;
  bool tied;
};

// SmolLM2-1.7B and Llama 3 8B.
std::vector<Shape> shapes() {
  return {{"1.7B", {49152, 2048, 8192, 24, 32, 32, 64, 8192}, true},
          {"8B", {128256, 4096, 14336, 32, 32, 8, 128, 8192}, false}};
}

struct Ceilings {
  double bandwidth = copy_bandwidth();
  double rate = cublas_rate();
};

/// What a prompt needs: attention is causal, and the last layer stops once it has attended.
double prompt_operations(const LlamaSizes& c) {
  const double queries = c.query_heads * c.head_size;
  const double qkv = c.hidden_size * (queries + 2.0 * c.kv_heads * c.head_size);
  const double attention = queries * kLongPrompt;
  const double rest = c.hidden_size * (queries + 3.0 * c.mlp_size);
  return 2.0 * kLongPrompt * (c.layers * (qkv + attention) + (c.layers - 1) * rest);
}

class Streams {
 public:
  explicit Streams(Model& model)
      : engine_({.model = model, .codec = TextCodec::of_bytes(), .costs = costs_},
                {.max_seqs = kMostStreams,
                 .prefix_cache = false,
                 .steps_per_schedule = kStepsPerSchedule}) {}

  /// Seconds from submitting greedy requests to their results.
  double seconds(int streams, int prompt_tokens, int new_tokens) {
    return median_seconds(3, [&] {
      std::vector<RequestHandle> handles;
      for (int i = 0; i < streams; ++i) {
        std::vector<TokenId> prompt(prompt_tokens);
        std::iota(prompt.begin(), prompt.end(), i);
        handles.push_back(engine_.submit(
            {prompt, {.max_tokens = new_tokens, .temperature = 0, .ignore_eos = true}}));
      }
      while (engine_.step()) {
      }
      for (const RequestHandle& handle : handles) {
        const Result& result = handle.result();
        if (result.choices[0].finish == FinishDetail::max_tokens) continue;
        throw Error(ErrorKind::device, "a request ended early: " + result.error);
      }
    });
  }

  double step_seconds(int streams) {
    return (seconds(streams, kPromptTokens, 1 + kNewTokens) - seconds(streams, kPromptTokens, 1)) /
           kNewTokens;
  }

 private:
  CostModel costs_;
  EngineCore engine_;
};

/// One sequence's rows with a draw at each and a read-back, as when guesses are checked.
double checking_seconds(Model& model, int rows) {
  const Batch batch = batch_of({.rows = rows, .context = kPromptTokens + kNewTokens / 2},
                               kLimits.pool_blocks, rows);
  std::vector<Draw> draws(rows);
  for (int row = 0; row < rows; ++row) draws[row].logit_row = row;
  return median_seconds(15, [&] {
    model.forward(batch);
    model.draw(draws);
    model.read();
  });
}

void print_figures(Backend& backend, const std::shared_ptr<const Weights>& weights,
                   const LlamaSizes& config, const Ceilings& ceilings) {
  const std::size_t streamed = weights->bytes - weights->embedding_bytes;
  const auto model = make_decoder(backend, weights, {kKvType}, kLimits);
  Streams engine(*model);

  const double one = engine.step_seconds(1);
  fmt::print("  1 stream: {:.3f} ms a step, {:.0f} tokens/s, weights at {:.1f}% of the bandwidth\n",
             one * 1e3, 1 / one, streamed / one / ceilings.bandwidth * 100);
  for (const int streams : {8, 16, kMostStreams}) {
    const double step = engine.step_seconds(streams);
    fmt::print("  {} streams: {:.3f} ms a step, {:.0f} tokens/s, {:.2f}x the step of one\n",
               streams, step * 1e3, streams / step, step / one);
  }
  const double sixteen = checking_seconds(*model, 16);
  fmt::print("  16 rows of one stream: {:.3f} ms, {:.2f}x one row\n", sixteen * 1e3,
             sixteen / checking_seconds(*model, 1));
  const double prompt = engine.seconds(1, kLongPrompt, 1);
  const double rate = prompt_operations(config) / prompt;
  fmt::print("  prompt of {}: {:.1f} ms, {:.0f} TFLOP/s, {:.1f}% of cuBLAS\n", kLongPrompt,
             prompt * 1e3, rate / 1e12, rate / ceilings.rate * 100);
}

void run(WeightType type, bool profile) {
  const auto backend = make_backend({.device = "cuda"});
  const Ceilings ceilings;
  fmt::print("{}: copies at {:.0f} GB/s, cuBLAS bf16 at {:.0f} TFLOP/s\n", backend->description(),
             ceilings.bandwidth / 1e9, ceilings.rate / 1e12);
  for (const Shape& shape : shapes()) {
    Architecture model = llama_of(shape.sizes).build();
    model.tied_embeddings = shape.tied;
    const auto weights = std::make_shared<const Weights>(
        load_weights(*backend, model, *make_random_checkpoint(model, 1), type));
    fmt::print("{}, {} weights\n", shape.name, type == WeightType::q8 ? "q8" : "bf16");
    print_figures(*backend, weights, shape.sizes, ceilings);
    if (profile) print_profile(*backend, *weights, shape.sizes, kKvType);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace paceline::bench

int main(int argc, char** argv) {
  auto type = paceline::WeightType::bf16;
  bool profile = false;
  for (const std::string_view argument : std::span(argv + 1, argv + argc)) {
    if (argument == "--q8") {
      type = paceline::WeightType::q8;
    } else if (argument == "--profile") {
      profile = true;
    } else {
      fmt::print(stderr, "usage: {} [--q8] [--profile]\n", argv[0]);
      return 2;
    }
  }
  try {
    paceline::bench::run(type, profile);
  } catch (const paceline::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
