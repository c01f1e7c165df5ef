#pragma once

#include <optional>

#include "formats/settings.h"
#include "formats/size_limits.h"
#include "model/layers/experts.h"
#include "model/layers/mamba2.h"
#include "model/transformer.h"

// Readers of what several families say in the same words. Like transformers, a family heeds only
// its own keys of config.json. GGUF's keys mean the same in every family.

namespace paceline::families {

Outline read_outline(const Settings& settings);
int read_layer_count(const Settings& settings);
/// Those two, the sizes, the heads, RoPE and the activation; and from a GGUF also biases, windows
/// and scales.
Transformer read_transformer(const Settings& settings,
                             Key mlp_size = {"intermediate_size", "feed_forward_length"});

bool any_layer_has(const Settings& settings, const std::string& gguf_tensor);
/// None if config.json names none.
std::optional<Gate> read_gate(const Settings& settings);
void read_attention_bias(const Settings& settings, Transformer& model);
void read_mlp_bias(const Settings& settings, Transformer& model);
/// For the families whose queries and keys GGUF stores as Llama's.
void interleave_heads_in_gguf(const Settings& settings, Transformer& model);
/// Granite's scales of the embedding, attention, the residual and the logits.
void read_multipliers(const Settings& settings, Transformer& model);

/// The window, and GGUF's list of the layers without it. If there is no list, they are `usual`.
void read_window(const Settings& settings, Transformer& model, const LayerSet& usual = {});
/// The same if `use_sliding_window` is on.
void read_optional_window(const Settings& settings, Transformer& model, const LayerSet& usual = {});
/// The RoPE of the layers with a window, as far as the file says that it differs from `usual`.
RopeConfig read_window_rope(const Settings& settings, const Transformer& model, RopeConfig usual);
/// config.json's list of the layers without a window.
void read_layer_types(const Settings& settings, Transformer& model);
/// All three, where the first `max_window_layers` usually have no window.
void read_qwen_window(const Settings& settings, Transformer& model);

/// The layers that a GGUF's pattern leaves out. A pattern is a period, or a flag for each layer.
std::optional<LayerSet> read_pattern(const Settings& settings, const char* key, int layers);
/// The layers that are marked.
LayerSet set_of(const std::vector<bool>& marks);

/// Whether a layer of one of Qwen's mixtures of experts has an MLP instead.
bool is_dense_layer(const Settings& settings, int layer);
/// How many there are, and how many are chosen. None if config.json has none.
std::optional<ExpertsSpec> read_experts(const Settings& settings, Key size, Gate gate);
/// The same where the router is DeepSeek-V3's, without its groups.
ExpertsSpec read_sigmoid_experts(const Settings& settings, Gate gate);
std::vector<Respelling> granite_experts();

/// What a family's config.json calls these.
struct Mamba2Keys {
  const char* groups;
  const char* heads;
  const char* state_size;
  const char* taps;
  const char* convolution_bias;
  const char* bias;
};

/// `usual_width` is that of all the heads, which only GGUF has one key for.
Mamba2Spec read_mamba2(const Settings& settings, const Mamba2Keys& keys, int usual_width);

/// Gives a layer Gemma's norms, which come after each block as well as before it.
void norm_outputs(LayerPlan& layer);

}  // namespace paceline::families
