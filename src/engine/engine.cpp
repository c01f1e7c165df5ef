#include "paceline/engine.h"

#include <utility>

#include "engine/core.h"
#include "engine/loading.h"
#include "hub/hub.h"

namespace paceline {

struct Tokenizer::Impl {
  TextCodec codec;
};

Tokenizer::Tokenizer(const std::string& model, const Reporter& reporter)
    : Tokenizer(std::make_shared<const Impl>(
          Impl{TextCodec::load(resolve_model(model, ModelFiles::text, reporter))})) {}

Tokenizer::Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  return impl_->codec.encoder().encode(text);
}

std::vector<TokenId> Tokenizer::encode_prompt(const Prompt& prompt) const {
  return impl_->codec.encode_any(prompt);
}

std::string Tokenizer::decode(std::span<const TokenId> tokens) const {
  return impl_->codec.vocabulary().decode(tokens);
}

std::string Tokenizer::token_bytes(TokenId token) const {
  return std::string(impl_->codec.vocabulary().bytes(token));
}

std::string Tokenizer::token_name(TokenId token) const {
  return std::string(impl_->codec.vocabulary().name(token));
}

TokenizerInfo Tokenizer::info() const {
  const TextCodec& codec = impl_->codec;
  return {.size = codec.vocabulary().size(),
          .bos = codec.bos(),
          .eos = codec.eos(),
          .chat_template = codec.chat_template_source(),
          .special_tokens = codec.vocabulary().special_tokens(),
          .reasoning_effort = codec.chat_defaults().reasoning_effort,
          .pad = codec.pad(),
          .unknown = codec.unknown()};
}

struct Engine::Impl {
  explicit Impl(LoadedModel model)
      : loaded(std::move(model)),
        tokenizer(std::make_shared<const Tokenizer::Impl>(Tokenizer::Impl{loaded.codec})),
        core({.model = *loaded.model,
              .codec = loaded.codec,
              .costs = *loaded.costs,
              .drafters = loaded.drafters,
              .turns = loaded.turns.get(),
              .adapters = loaded.adapters.get()},
             loaded.options) {}

  LoadedModel loaded;
  Tokenizer tokenizer;
  EngineCore core;
};

Engine::Engine(const std::string& model, const EngineOptions& options)
    : Engine(std::move(load_together({model}, options).front())) {}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

std::vector<Engine> Engine::load_together(const std::vector<std::string>& models,
                                          const EngineOptions& options) {
  std::vector<Engine> engines;
  for (LoadedModel& loaded : load_models(models, options)) {
    engines.push_back(Engine(std::make_unique<Impl>(std::move(loaded))));
  }
  return engines;
}

Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

RequestHandle Engine::submit(const Request& request) { return impl_->core.submit(request); }
bool Engine::step() { return impl_->core.step(); }
void Engine::add_lora(const std::string& name, const std::string& path, const Reporter& reporter) {
  impl_->loaded.adapters->add({name, path}, reporter);
}
std::vector<std::string> Engine::loras() const { return impl_->loaded.adapters->names(); }
EngineStats Engine::stats() const { return impl_->core.stats(); }
const Tokenizer& Engine::tokenizer() const { return impl_->tokenizer; }
int Engine::max_model_len() const { return impl_->loaded.model->limits().context; }
bool Engine::supports(Task task) const { return impl_->core.supports(task); }
int Engine::max_seqs() const { return impl_->loaded.options.max_seqs; }

}  // namespace paceline
