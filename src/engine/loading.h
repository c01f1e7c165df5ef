#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "draft/drafters.h"
#include "engine/parts.h"
#include "paceline/engine.h"

namespace paceline {

/// A model and its drafters, read from their files. Later members borrow from earlier ones.
struct LoadedModel {
  TextCodec codec;
  CoreOptions options;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Model> model;
  std::unique_ptr<CostModel> costs;
  Drafters drafters;
};

/// Whatever can be refused is refused before any weights are read.
LoadedModel load_model(const std::string& name, const EngineOptions& options);

}  // namespace paceline
