#pragma once

#include "families/family.h"

// What Gemma 4's assistant reads as the model does.

namespace paceline::families {
namespace gemma4 {

Family family();
Transformer read_shared_settings(const Settings& settings);
AttentionSpec read_attention(const Settings& settings, const Transformer& model, int layer);

}  // namespace gemma4

namespace gemma4_unified {
Family family();
}  // namespace gemma4_unified

}  // namespace paceline::families
