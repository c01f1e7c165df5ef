#include "formats/generation_config.h"
#include "formats/model_config.h"
#include "formats/model_folder.h"

namespace paceline {
namespace {

using ::testing::FieldsAre;

ModelConfig config_with(const std::string& more) {
  const ScratchFolder folder;
  write_config(folder, more);
  return read_model_config(folder.path());
}

TEST(ModelConfig, FillsInTransformersDefaults) {
  const ModelConfig config = config_with(R"("head_dim": null, "rope_scaling": null)");
  EXPECT_EQ(config.kv_heads, 6);
  EXPECT_EQ(config.head_size, 8);
  EXPECT_EQ(config.max_context, 2048);
  EXPECT_EQ(config.norm_epsilon, 1e-6F);
  EXPECT_FALSE(config.tied_embeddings);
  EXPECT_EQ(config.rope.theta, 10000);
  EXPECT_EQ(config.rope.scaling, RopeConfig::Scaling::none);
}

TEST(ModelConfig, ReadsEverySpellingOfRope) {
  const std::string llama3 = R"("factor": 8, "low_freq_factor": 2, "high_freq_factor": 5,
                                "original_max_position_embeddings": 64})";
  for (const char* start : {R"("rope_theta": 500, "rope_scaling": {"type": "llama3", )",
                            R"("rope_theta": 500, "rope_scaling": {"rope_type": "llama3", )",
                            R"("rope_parameters": {"rope_theta": 500, "rope_type": "llama3", )"}) {
    SCOPED_TRACE(start);
    const RopeConfig rope = config_with(start + llama3).rope;
    EXPECT_EQ(rope.theta, 500);
    EXPECT_EQ(rope.scaling, RopeConfig::Scaling::llama3);
    EXPECT_EQ(rope.factor, 8);
    EXPECT_EQ(rope.low_frequency_factor, 2);
    EXPECT_EQ(rope.high_frequency_factor, 5);
    EXPECT_EQ(rope.original_context, 64);
  }
  EXPECT_EQ(config_with(R"("rope_parameters": {"rope_theta": 7})").rope.theta, 7);
}

TEST(ModelConfig, RefusesByNameWhatItWouldGetWrong) {
  struct Case {
    const char* members;
    const char* named;
  };
  for (const Case& test : std::initializer_list<Case>{
           {R"("model_type": "qwen3")", "qwen3"},
           {R"("model_type": null)", "model_type"},
           {R"("architectures": ["LlamaForSequenceClassification"])", "SequenceClassification"},
           {R"("attention_bias": true)", "attention_bias"},
           {R"("mlp_bias": true)", "mlp_bias"},
           {R"("hidden_act": "gelu")", "gelu"},
           {R"("quantization_config": {"quant_method": "awq"})", "awq"},
           {R"("quantization": {"bits": 4})", "quantised"},
           {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic"},
           {R"("rope_parameters": {"rope_type": "yarn"})", "yarn"},
           {R"("rope_scaling": {"factor": 2})", "rope_type"},
           {R"("rope_scaling": {"rope_type": "linear"})", "factor"},
           {R"("rope_scaling": {"rope_type": "llama3", "factor": 8})", "low_freq_factor"},
           {R"("rope_scaling": "linear")", "rope_scaling"},
           {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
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

TEST(GenerationConfig, IsEmptyWithoutFiles) {
  const ScratchFolder folder;
  const GenerationConfig config = read_generation_config(folder.path());
  EXPECT_TRUE(config.eos_tokens.empty());
  EXPECT_FALSE(config.bos_token || config.do_sample || config.temperature || config.top_k);
}

TEST(GenerationConfig, JoinsTheTokensOfBothFiles) {
  const ScratchFolder folder;
  write_config(folder, R"("eos_token_id": [9, 2], "bos_token_id": 1)");
  folder.write("generation_config.json", R"({"eos_token_id": [7, 9], "bos_token_id": -1,
      "do_sample": true, "temperature": 0.5, "top_k": 20.0, "top_p": 1, "min_p": null,
      "repetition_penalty": 1.25})");
  EXPECT_THAT(read_generation_config(folder.path()),
              FieldsAre(ElementsAre(7, 9, 2), 1, true, 0.5F, 20, 1.0F, std::nullopt, 1.25F));
}

TEST(GenerationConfig, NamesAWrongField) {
  const ScratchFolder folder;
  for (const auto& [key, value] : {std::pair<std::string, std::string>{"eos_token_id", "\"</s>\""},
                                   {"eos_token_id", "[4294967298]"},
                                   {"top_p", "2"},
                                   {"temperature", "-1"}}) {
    folder.write("generation_config.json", Json{{key, parse_json(value, key)}}.dump());
    EXPECT_THAT(bad_model_message([&] { read_generation_config(folder.path()); }),
                AllOf(HasSubstr("generation_config.json"), HasSubstr(key)));
  }
}

}  // namespace
}  // namespace paceline
