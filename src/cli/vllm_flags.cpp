#include "cli/vllm_flags.h"

#include <algorithm>
#include <memory>

#include "options/parsing.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline::cli {
namespace {

/// None of these can change an answer. Calls and reasoning are always read, as the template says.
constexpr const char* kIdleFlags[] = {"--enforce-eager",           "--trust-remote-code",
                                      "--disable-log-stats",       "--enable-chunked-prefill",
                                      "--enable-auto-tool-choice", "--enable-lora"};
constexpr const char* kIdleOptions[] = {
    "--gpu-memory-utilization", "--swap-space", "--tool-call-parser",
    "--reasoning-parser",       "--max-loras",  "--max-cpu-loras",
    "--max-lora-rank"};

void pass_over(const std::string& /*value*/) {}

Option dtype_option(EngineOptions& engine) {
  using Type = std::optional<WeightType>;
  // There are no f16 weights. bf16 takes the same memory, and most checkpoints are stored in it.
  return choice_option<Type>("--dtype", engine.weights,
                             {{"auto", std::nullopt},
                              {"half", WeightType::bf16},
                              {"float16", WeightType::bf16},
                              {"bfloat16", WeightType::bf16},
                              {"float", WeightType::f32},
                              {"float32", WeightType::f32}},
                             "");
}

Option cache_dtype_option(EngineOptions& engine) {
  return choice_option<std::optional<KvType>>("--kv-cache-dtype", engine.kv_type,
                                              {{"auto", std::nullopt},
                                               {"float16", KvType::f16},
                                               {"bfloat16", KvType::bf16},
                                               {"fp8", KvType::q8}},
                                              "");
}

Option revision_option(std::string& name) {
  const auto revision = std::make_shared<std::optional<std::string>>();
  const auto fold_into_name = [revision, &name] {
    const std::optional<std::string> given = std::exchange(*revision, std::nullopt);
    if (!given || path_exists(name)) return;  // As in transformers, local files have no revisions.
    if (name.find('@') != std::string::npos) {
      fail(ErrorKind::invalid_argument, "--revision is given twice: {} has one too", name);
    }
    name.insert(std::min(name.find(':'), name.size()), '@' + *given);
  };
  return {"--revision", "NAME", "", [revision](const std::string& given) { *revision = given; },
          fold_into_name};
}

}  // namespace

Options vllm_flags(ModelArguments& model) {
  Options options = engine_aliases(model.options);
  options.push_back({"--model", "NAME", "", pass_over});  // The parser takes it for MODEL.
  options.push_back(dtype_option(model.options));
  options.push_back(cache_dtype_option(model.options));
  options.push_back(revision_option(model.name));
  options.push_back({"--tensor-parallel-size", "N", "", [](const std::string& size) {
                       constexpr std::string_view kOne[] = {"1"};
                       parse_choice(size, kOne);
                     }});
  for (const char* name : kIdleFlags) options.push_back({name, "", "", pass_over});
  for (const char* name : kIdleOptions) options.push_back({name, "X", "", pass_over});
  return options;
}

}  // namespace paceline::cli
