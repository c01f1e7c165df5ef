#include "formats/families.h"

namespace paceline {

std::span<const Family> families() {
  // The defaults are those of transformers' classes, since a config.json may leave any of them out.
  static const Family kFamilies[] = {
      {{.family = "llama"}, R"({"attention_bias": false, "mlp_bias": false})"},

      {{.family = "mistral"},
       R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096,
           "layer_types": null})"},

      {{.family = "qwen2", .qkv_bias = true},
       R"({"num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096,
           "use_sliding_window": false, "max_window_layers": 28, "layer_types": null})"},

      {{.family = "qwen3", .head_norms = true},
       R"({"num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
           "attention_bias": false, "sliding_window": 4096, "use_sliding_window": false,
           "max_window_layers": 28, "layer_types": null})"},

      {{.family = "qwen3_moe", .head_norms = true},
       R"({"num_key_value_heads": 4, "max_position_embeddings": 32768, "attention_bias": false,
           "sliding_window": 4096, "use_sliding_window": false, "num_experts": 128,
           "num_local_experts": null, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
           "norm_topk_prob": false, "decoder_sparse_step": 1, "mlp_only_layers": null})"},

      {{.family = "phi3", .fused_tensors = true},
       R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
           "rms_norm_eps": 1e-5, "sliding_window": null})"},

      {{.family = "gemma3_text",
        .unwindowed_layers = {.period = 6},
        .window_rope = RopeConfig{},
        .head_norms = true,
        .output_norms = true,
        .norm_offset = 1,
        .activation = Activation::gelu_tanh,
        .scaled_embeddings = true},
       R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
           "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
           "head_dim": 256, "max_position_embeddings": 131072, "tie_word_embeddings": true,
           "hidden_activation": "gelu_pytorch_tanh", "rope_theta": 1e6, "attention_bias": false,
           "rope_local_base_freq": 10000, "query_pre_attn_scalar": 256, "sliding_window": 4096,
           "sliding_window_pattern": null, "layer_types": null})"},

      {{.family = "granite"},
       R"({"attention_bias": false, "mlp_bias": false, "embedding_multiplier": 1,
           "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1})"},

      {{.family = "smollm3", .unrotated_layers = {.period = 4}},
       R"({"num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
           "tie_word_embeddings": true, "attention_bias": false, "mlp_bias": false,
           "no_rope_layers": null, "no_rope_layer_interval": null, "sliding_window": null,
           "use_sliding_window": false, "layer_types": null})"},
  };
  return kFamilies;
}

const Family* find_family(std::string_view model_type) {
  for (const Family& family : families()) {
    if (family.traits.family == model_type) return &family;
  }
  return nullptr;
}

}  // namespace paceline
