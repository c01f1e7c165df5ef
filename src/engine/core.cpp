#include "engine/core.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/adapters.h"
#include "engine/landmarks.h"
#include "engine/prefix_names.h"
#include "engine/stepper.h"
#include "engine/turns.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

constexpr std::size_t kMaxSaltBytes = 1024;
constexpr std::size_t kMaxPredictionBytes = 1 << 20;
/// A prompt that is too long by no more than this is still counted, so that its error is exact.
constexpr std::size_t kCountedExcessTokens = 1 << 16;

void check_bytes(std::string_view name, std::string_view text, std::size_t most) {
  if (text.size() <= most) return;
  fail(ErrorKind::invalid_argument, "{} may have at most {} bytes, but has {}", name, most,
       text.size());
}

const Adapter* adapter_of(const Request& request, const Adapters* adapters) {
  if (request.lora.empty()) return nullptr;
  if (const Adapter* found = adapters == nullptr ? nullptr : adapters->find(request.lora))
    return found;
  fail(ErrorKind::invalid_argument, "no adapter is loaded as {}", quote_for_error(request.lora));
}

DecodeSetting make_setting(const EngineParts& parts, GenerationConfig defaults) {
  const int vocabulary = parts.model.vocabulary();
  std::vector<TokenId>& eos_tokens = defaults.eos_tokens;
  if (const auto eos = parts.codec.eos(); eos && std::ranges::count(eos_tokens, *eos) == 0) {
    eos_tokens.push_back(*eos);
  }
  std::erase_if(eos_tokens, [&](TokenId token) { return token >= vocabulary; });
  if (parts.codec.bos()) defaults.bos_token = parts.codec.bos();
  if (defaults.bos_token >= vocabulary) defaults.bos_token.reset();
  return {.vocabulary = vocabulary,
          .context = parts.model.limits().context,
          .pool_tokens = parts.model.cache_layout().longest_sequence(),
          .defaults = std::move(defaults)};
}

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// All that other threads may touch.
struct EngineCore::Inbox {
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<std::unique_ptr<Generation>> arrivals;
  std::vector<std::uint64_t> cancellations;
  bool closing = false;
  EngineStats stats;
};

EngineCore::EngineCore(EngineParts parts, CoreOptions options)
    : parts_(std::move(parts)),
      options_(std::move(options)),
      setting_(make_setting(parts_, options_.defaults)),
      grammars_(parts_.codec.vocabulary(), setting_.vocabulary, setting_.defaults.eos_tokens),
      predictions_(parts_.codec.encoder(), setting_.vocabulary),
      poolings_(parts_.codec.encoder(), setting_, options_),
      inbox_(std::make_shared<Inbox>()),
      stepper_(std::make_unique<Stepper>(parts_, options_)) {
  report();
  if (options_.own_thread) thread_ = std::thread([this] { serve(); });
}

EngineCore::~EngineCore() {
  {
    const std::lock_guard lock(inbox_->mutex);
    inbox_->closing = true;
  }
  inbox_->arrived.notify_one();
  if (thread_.joinable()) thread_.join();
  Turns::Seat seat(parts_.turns);
  seat.take();
  take_mail();
  stepper_->cancel_all();
  report();
}

RequestHandle EngineCore::submit(const Request& request) {
  check_bytes("cache_salt", request.cache_salt, kMaxSaltBytes);
  check_bytes("prediction", request.prediction, kMaxPredictionBytes);
  Order order;
  order.id = next_id_++;
  order.adapter = adapter_of(request, parts_.adapters);
  std::optional<PoolingOrder> pooling;
  if (request.pooling) {
    pooling = poolings_.read(request, order);
  } else {
    read_for_generating(request, order);
  }
  order.salt = request.cache_salt;
  if (options_.prefix_store) {
    order.prefix_names =
        name_prefixes(options_.engine_digest, order.adapter, order.salt, order.prompt);
    order.prefix_rank = disk::rank_of_now();
  }
  order.call = request.call_id;
  auto cancel = [weak = std::weak_ptr(inbox_), id = order.id] {
    if (const auto inbox = weak.lock()) {
      const std::lock_guard lock(inbox->mutex);
      inbox->cancellations.push_back(id);
    }
  };
  order.mailbox = std::make_shared<Mailbox>(order.rules.params.n, std::move(cancel));

  RequestHandle handle(order.mailbox);
  const auto make = order.rules.is_beam_search() ? make_beams : make_choices;
  const Vocabulary& vocabulary = parts_.codec.vocabulary();
  std::unique_ptr<Generation> generation =
      pooling ? make_pooled(std::move(order), std::move(*pooling), vocabulary)
              : make(std::move(order), vocabulary);
  {
    const std::lock_guard lock(inbox_->mutex);
    inbox_->arrivals.push_back(std::move(generation));
    ++inbox_->stats.waiting_requests;
  }
  inbox_->arrived.notify_one();
  return handle;
}

bool EngineCore::step() {
  if (options_.own_thread) {
    fail(ErrorKind::invalid_argument, "step() is for an engine whose own_thread option is false");
  }
  Turns::Seat seat(parts_.turns);
  seat.take();
  return turn();
}

EngineStats EngineCore::stats() const {
  const std::lock_guard lock(inbox_->mutex);
  return inbox_->stats;
}

const KvCache& EngineCore::cache() const { return stepper_->cache(); }

void EngineCore::read_for_generating(const Request& request, Order& order) {
  poolings_.require(Task::generate);
  order.prompt = tokenize(request.prompt);
  order.rules = make_rules(request.params, order.prompt, setting_);
  order.rules.bad_words = spell_bad_words(order.rules, parts_.codec.encoder());
  const auto* chat = std::get_if<Chat>(&request.prompt);
  order.rules.continues_prompt = chat == nullptr || chat->continue_final_message;
  if (const auto& constraint = request.params.constraint) {
    order.rules.grammar = grammars_.compile(*constraint);
    if (chat && chat->continue_final_message) order.rules.prefill = chat->messages.back().content;
  }
  if (chat != nullptr && !parts_.model.cache_layout().is_flat()) {
    order.system_prompt_length = system_prompt_length(parts_.codec, *chat, order.prompt);
  }
  index_for_drafters(request, order);
}

std::vector<TokenId> EngineCore::tokenize(const Prompt& prompt) const {
  std::vector<TokenId> tokens;
  const std::size_t most = setting_.context + kCountedExcessTokens;
  try {
    tokens = parts_.codec.encode_any(prompt, most);
  } catch (const TooManyTokens&) {
    fail(ErrorKind::context_length_exceeded,
         "prompt is too long: this model's maximum context length is {} tokens, but the prompt has "
         "more than {}",
         setting_.context, most);
  }
  if (!tokens.empty()) return tokens;
  const GenerationConfig& defaults = setting_.defaults;
  if (defaults.bos_token) return {*defaults.bos_token};
  if (!defaults.eos_tokens.empty()) return {defaults.eos_tokens.front()};
  fail(ErrorKind::invalid_argument,
       "prompt is empty, and this model has no BOS or EOS to start on");
}

// Done once for all the choices, and here, where no other request waits for it.
void EngineCore::index_for_drafters(const Request& request, Order& order) {
  require_utf8(request.prediction, "the text");
  if (parts_.drafters.empty() || order.rules.is_beam_search()) return;
  order.prediction = predictions_.index_for(request);
  if (request.params.n == 1) return;
  auto prompt = std::make_shared<SuffixIndex>();
  prompt->append(order.prompt);
  order.shared_prompt = std::move(prompt);
}

void EngineCore::serve() {
  Turns::Seat seat(parts_.turns);
  while (true) {
    seat.take();
    const bool busy = turn();
    if (!busy) seat.rest();
    std::unique_lock lock(inbox_->mutex);
    inbox_->arrived.wait(lock,
                         [&] { return busy || inbox_->closing || !inbox_->arrivals.empty(); });
    if (inbox_->closing) return;
  }
}

bool EngineCore::turn() {
  take_mail();
  if (!stepper_->ended().empty()) report();  // Whoever cancelled need not wait for the step.
  if (stepper_->has_work()) stepper_->step();
  return report();
}

void EngineCore::take_mail() {
  std::unique_lock lock(inbox_->mutex);
  auto arrivals = std::exchange(inbox_->arrivals, {});
  const auto cancellations = std::exchange(inbox_->cancellations, {});
  lock.unlock();
  for (auto& generation : arrivals) stepper_->add(std::move(generation));
  for (const std::uint64_t id : cancellations) stepper_->cancel(id);
}

// The figures come first, so that they include any request whose handle has seen its end. Returns
// whether work remains.
bool EngineCore::report() {
  EngineStats stats = stepper_->stats();
  {
    const std::lock_guard lock(inbox_->mutex);
    stats.waiting_requests += static_cast<int>(inbox_->arrivals.size());
    inbox_->stats = stats;
  }
  for (const auto& generation : stepper_->ended()) generation->close();
  stepper_->ended().clear();
  return stats.running_requests + stats.waiting_requests > 0;
}

}  // namespace paceline
