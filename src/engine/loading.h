#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "draft/drafters.h"
#include "engine/adapters.h"
#include "engine/parts.h"
#include "paceline/engine.h"

namespace paceline {

/// A model and its drafters, read from their files. Later members borrow from earlier ones.
struct LoadedModel {
  TextCodec codec;
  CoreOptions options;
  std::shared_ptr<Backend> backend;
  std::shared_ptr<Turns> turns;  ///< If it shares that.
  std::unique_ptr<Model> model;
  std::unique_ptr<CostModel> costs;
  Drafters drafters;
  std::unique_ptr<Adapters> adapters;
};

/// As Engine::load_together. Whatever can be refused is refused before any weights are read.
std::vector<LoadedModel> load_models(const std::vector<std::string>& names,
                                     const EngineOptions& options);

}  // namespace paceline
