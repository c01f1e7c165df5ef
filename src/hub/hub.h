#pragma once

#include <filesystem>
#include <string>

#include "paceline/engine.h"

namespace paceline {

enum class ModelFiles {
  text,  ///< The configs, the tokenizer and the chat template.
  all,   ///< Those and the weights.
  head,  ///< The config, and the weights too if they may be a drafting head's.
};

/// Turns a folder, a GGUF file or a Hugging Face name ("owner/name", then perhaps "@revision", then
/// perhaps ":QUANT") into a local folder or GGUF file, which open_model,
/// read_generation_config and TextCodec::load all take. Downloads what Hugging Face's cache lacks
/// of the wanted files; a model that is cached whole is used without asking the network.
///
/// Honours HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.
std::filesystem::path resolve_model(const std::string& model, ModelFiles files,
                                    const Reporter& reporter = {});

}  // namespace paceline
