#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/tensor_file.h"

namespace paceline {

inline constexpr int kMaxLoraRank = 512;

/// It adds scale * up x down to one of a model's tensors.
struct LoraModule {
  TensorView down;  ///< [rank, inputs]: PEFT's lora_A.
  TensorView up;    ///< [outputs, rank]: its lora_B.
  float scale = 0;

  int rank() const { return static_cast<int>(down.shape[0]); }
};

/// A LoRA adapter as PEFT saves it, mapped but not yet read.
struct PeftAdapter {
  std::string folder;
  std::vector<std::filesystem::path> files;
  std::shared_ptr<const TensorFile> tensors;
  /// By the name of the tensor that each adapts, as a model of text alone has it.
  std::map<std::string, LoraModule> modules;
};

/// Refuses, by name, any setting or tensor that is more than plain LoRA.
PeftAdapter open_peft(const std::filesystem::path& folder);

}  // namespace paceline
