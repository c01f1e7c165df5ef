#pragma once

#include <gmock/gmock.h>

#include <string>

#include "error_message.h"
#include "scratch_folder.h"
#include "support/json_file.h"

namespace paceline {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

inline std::string bad_model_message(FunctionRef<void()> action) {
  return error_message(ErrorKind::bad_model, action);
}

/// Writes the least config.json of a Llama. `more` is further members, which win over those.
inline void write_config(const ScratchFolder& folder, const std::string& more = "") {
  folder.write("config.json", R"({"model_type": "llama", "vocab_size": 100, "hidden_size": 48,
      "intermediate_size": 80, "num_hidden_layers": 3, "num_attention_heads": 6)" +
                                  (more.empty() ? "" : ", " + more) + "}");
}

}  // namespace paceline
