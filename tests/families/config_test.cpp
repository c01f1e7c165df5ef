#include "families/registry.h"
#include "formats/model_folder.h"

namespace paceline {
namespace {

Architecture config_with(const std::string& more) {
  const ScratchFolder folder;
  write_config(folder, more);
  return read_architecture(folder.path());
}

TEST(Config, FillsInTransformersDefaults) {
  const Architecture config = config_with(R"("head_dim": null, "rope_scaling": null)");
  EXPECT_EQ(config.keys_and_values[0].heads, 6);
  EXPECT_EQ(config.keys_and_values[0].head_size, 8);
  EXPECT_EQ(config.max_context, 2048);
  EXPECT_EQ(config.norm_epsilon, 1e-6F);
  EXPECT_FALSE(config.tied_embeddings);
  EXPECT_EQ(config.ropes[0].theta, 10000);
  EXPECT_EQ(config.ropes[0].scaling, RopeConfig::Scaling::none);
}

TEST(Config, ReadsEverySpellingOfRope) {
  const std::string llama3 = R"("factor": 8, "low_freq_factor": 2, "high_freq_factor": 5,
                                "original_max_position_embeddings": 64})";
  for (const char* start : {R"("rope_theta": 500, "rope_scaling": {"type": "llama3", )",
                            R"("rope_theta": 500, "rope_scaling": {"rope_type": "llama3", )",
                            R"("rope_parameters": {"rope_theta": 500, "rope_type": "llama3", )"}) {
    SCOPED_TRACE(start);
    const RopeConfig rope = config_with(start + llama3).ropes[0];
    EXPECT_EQ(rope.theta, 500);
    EXPECT_EQ(rope.scaling, RopeConfig::Scaling::llama3);
    EXPECT_EQ(rope.factor, 8);
    EXPECT_EQ(rope.low_frequency_factor, 2);
    EXPECT_EQ(rope.high_frequency_factor, 5);
    EXPECT_EQ(rope.original_context, 64);
  }
  EXPECT_EQ(config_with(R"("rope_parameters": {"rope_theta": 7})").ropes[0].theta, 7);
}

TEST(Config, IgnoresTheKeysOfOtherFamilies) {
  const std::string keys = R"("num_key_value_heads": 2, "sliding_window": 9, "logits_scaling": 3)";
  const Architecture mistral = config_with(R"("model_type": "mistral", )" + keys);
  const Architecture granite = config_with(R"("model_type": "granite", )" + keys);
  EXPECT_EQ(mistral.keys_and_values[0].window, 9);
  EXPECT_EQ(mistral.logit_divisor, 1);
  EXPECT_EQ(granite.keys_and_values[0].window, 0);
  EXPECT_EQ(granite.logit_divisor, 3);
  EXPECT_EQ(config_with(R"("model_type": "qwen2", )" + keys).keys_and_values[0].window, 0);
}

TEST(Config, TellsANullFromAKeyLeftOut) {
  const std::string mistral = R"("model_type": "mistral", "num_key_value_heads": 2)";
  EXPECT_EQ(config_with(mistral).keys_and_values[0].window, 4096);
  EXPECT_EQ(config_with(mistral + R"(, "sliding_window": null)").keys_and_values[0].window, 0);
}

TEST(Config, LetsYarnRaiseTheContextLimit) {
  const Architecture config = config_with(R"("max_position_embeddings": 40, "rope_scaling":
      {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32})");
  EXPECT_EQ(config.max_context, 128);
  EXPECT_EQ(config.ropes[0].factor, 4);
}

TEST(Config, NamesTheNearestFamilyThatRuns) {
  const auto problem = [](const std::string& type) {
    const ScratchFolder folder;
    write_config(folder, R"("model_type": ")" + type + '"');
    return bad_model_message([&] { read_architecture(folder.path(), "owner/name"); });
  };
  EXPECT_EQ(problem("qwen4_moe"),
            "owner/name is of the family \"qwen4_moe\", which Paceline does not run. The nearest "
            "that it runs is qwen3_5_moe");
  EXPECT_THAT(problem("qwen4"), testing::EndsWith("is qwen3_5"));
  EXPECT_THAT(problem("glm4_moe"), testing::EndsWith("is glm4_moe_lite"));
  EXPECT_THAT(problem("mamba"), AllOf(HasSubstr("It runs "), HasSubstr(", llama, ")));
}

TEST(Config, RefusesByNameWhatItWouldGetWrong) {
  struct Case {
    const char* members;
    const char* named;
  };
  for (
      const Case& test : std::initializer_list<Case>{
          {R"("model_type": null)", "model_type"},
          {R"("architectures": ["LlamaForSequenceClassification"])", "SequenceClassification"},
          {R"("final_logit_softcapping": 30)", "final_logit_softcapping"},
          {R"("model_type": "gemma3", "text_config": {"attn_logit_softcapping": 9})",
           "text_config: attn_"},
          {R"("model_type": "gemma3_text", "use_bidirectional_attention": true)", "bidirectional"},
          {R"("model_type": "gemma3_text", "num_key_value_heads": 1, "layer_types": ["chunked", "x"])",
           "chunked"},
          {R"("model_type": "smollm3", "num_key_value_heads": 1, "no_rope_layers": [])",
           "no_rope_layers"},
          {R"("model_type": "qwen3_moe", "num_key_value_heads": 1, "num_experts": 7)",
           "num_experts_per_tok"},
          {R"("model_type": "granite", "logits_scaling": 0)", "logits_scaling"},
          {R"("rope_scaling": {"type": "longrope", "short_factor": [1, 1, 1]})", "list of 4"},
          {R"("hidden_act": "gelu")", "gelu"},
          {R"("quantization_config": {"quant_method": "awq"})", "awq"},
          {R"("quantization": {"bits": 4})", "quantised"},
          {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic"},
          {R"("rope_parameters": {"rope_type": "yarn"})", "factor"},
          {R"("rope_scaling": {"factor": 2})", "rope_type"},
          {R"("rope_scaling": {"rope_type": "linear"})", "factor"},
          {R"("rope_scaling": {"rope_type": "llama3", "factor": 8})", "low_freq_factor"},
          {R"("rope_scaling": "linear")", "rope_scaling"},
          {R"("partial_rotary_factor": 0.4)", "partial_rotary_factor"},
          {R"("rope_theta": 0)", "rope_theta"},
          {R"("num_key_value_heads": 4)", "num_key_value_heads"},
          {R"("head_dim": 7)", "head_dim"},
          {R"("hidden_size": 5)", "head_dim"},
          {R"("hidden_size": "48")", "hidden_size"},
          {R"("hidden_size": 48.5)", "hidden_size"},
          {R"("num_attention_heads": 0)", "num_attention_heads"},
          {R"("vocab_size": 4294967396)", "4294967396"},
          {R"("num_hidden_layers": null)", "missing"},
          {R"("tie_word_embeddings": "false")", "tie_word_embeddings"},
      }) {
    EXPECT_THAT(bad_model_message([&] { config_with(test.members); }),
                AllOf(HasSubstr("config.json"), HasSubstr(test.named)))
        << test.members;
  }
}

}  // namespace
}  // namespace paceline
