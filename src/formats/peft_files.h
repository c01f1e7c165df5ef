#pragma once

#include <filesystem>

namespace paceline {

inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
inline constexpr const char* kAdapterTorchFile = "adapter_model.bin";

/// Throws if a folder that was given as a model holds an adapter, which would not be applied.
void refuse_adapter_in(const std::filesystem::path& folder);

}  // namespace paceline
