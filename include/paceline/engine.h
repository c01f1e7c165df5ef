#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/request.h"
#include "paceline/result.h"
#include "paceline/types.h"

namespace paceline {

/// Where a model's loading reports to. Either may be left empty.
struct Reporter {
  std::function<void(std::string_view line)> log;
  std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)> download;
};

struct TokenizerInfo {
  int size = 0;  ///< Ids run from 0 to one below this.
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::string chat_template;            ///< Jinja source; empty if the model has none that works.
  std::vector<TokenId> special_tokens;  ///< Those that an answer's text leaves out, in order.
  std::optional<ReasoningEffort> reasoning_effort;  ///< For chats that give none of their own.
  std::optional<TokenId> pad;
  std::optional<TokenId> unknown;
};

/// A model's tokenizer and chat template. Every method may be called from any thread.
class Tokenizer {
 public:
  /// Reads, or downloads, only the model's text files.
  explicit Tokenizer(const std::string& model, const Reporter& reporter = {});

  /// Adds no BOS or EOS. A special token spelled out in the text is that token.
  std::vector<TokenId> encode(std::string_view text) const;
  /// As a request's prompt is encoded: text gets the tokenizer's own BOS, and a chat its template.
  std::vector<TokenId> encode_prompt(const Prompt& prompt) const;
  /// Valid UTF-8, with special tokens spelled out.
  std::string decode(std::span<const TokenId> tokens) const;
  /// One token's bytes, which may be part of a character.
  std::string token_bytes(TokenId token) const;
  /// One token as the tokenizer's file spells it, such as "Ġthe" or "<0x0A>".
  std::string token_name(TokenId token) const;
  TokenizerInfo info() const;

 private:
  friend class Engine;
  struct Impl;
  explicit Tokenizer(std::shared_ptr<const Impl> impl);
  std::shared_ptr<const Impl> impl_;
};

/// Throws the Error that `Engine::submit` would for a constraint that cannot be enforced. It needs
/// no model, so a program can refuse a bad schema before the wait for one.
void check_constraint(const Constraint& constraint);

/// Unset fields are chosen for the model and the machine.
struct EngineOptions {
  std::optional<WeightType> weights;
  std::optional<KvType> kv_type;
  std::optional<int> max_model_len;
  std::optional<std::int64_t> kv_tokens;  ///< The pool's size; give this or `kv_memory`.
  std::optional<std::uint64_t> kv_memory;
  std::optional<int> max_seqs;          ///< Most running requests.
  std::optional<int> max_batch_tokens;  ///< Most tokens in one forward pass.
  bool prefix_cache = true;
  std::optional<int> steps_per_schedule;
  /// Any of "none", "lookup", "mtp", and the name or folder of a draft model, EAGLE-3 head or
  /// ReDrafter. "auto" is lookup, and also mtp where the model has it.
  std::vector<std::string> draft = {"auto"};
  std::optional<int> draft_tokens;  ///< A fixed number of draft nodes for each sequence.
  std::string device = "cpu";
  std::optional<int> threads;
  std::string isa;
  std::string chat_template;  ///< Jinja source that replaces the model's own.
  /// Without a thread of its own, the engine moves only when the caller calls `step`.
  bool own_thread = true;
  Reporter reporter;
  /// For chats that give none of their own. Unset leaves it to the template.
  std::optional<ReasoningEffort> reasoning_effort;
  /// What templates take for today, as YYYY-MM-DD. Empty is the present, in UTC.
  std::string template_date;
  std::vector<std::string> lora_modules;  ///< Each is NAME=PATH, as `Engine::add_lora` takes them.
  std::string prefix_cache_dir;           ///< Where prompts' prefixes are kept between runs.
  std::optional<std::uint64_t> prefix_cache_disk;  ///< The most bytes to keep there.
};

/// Totals since the engine started, and its load right now.
struct EngineStats {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t generated_tokens = 0;
  std::int64_t steps = 0;  ///< Passes of the target model.
  std::int64_t rows = 0;
  std::int64_t preemptions = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  int running_requests = 0;
  int waiting_requests = 0;
  std::int64_t kv_tokens = 0;       ///< The pool's size.
  std::int64_t kv_tokens_held = 0;  ///< In blocks that unfinished requests hold.
};

class Mailbox;

/// A submitted request. Dropping the handle cancels it. It may outlive its engine.
class RequestHandle {
 public:
  RequestHandle(RequestHandle&& other) noexcept;
  RequestHandle& operator=(RequestHandle&& other) noexcept;
  ~RequestHandle();

  /// Waits for the next piece; there is none once every choice has ended.
  std::optional<Piece> read();
  /// The next piece, if one is ready. Never waits.
  std::optional<Piece> try_read();
  /// For event loops: calls `wake` whenever a piece or the end arrives, and once now. It runs on
  /// the engine's thread, so it must be quick, and may neither throw nor use the handle. Dropping
  /// the handle ends the calls.
  void on_news(std::function<void()> wake);
  /// Waits for the end, for at most `timeout`. Returns whether the request has ended.
  bool wait_for(std::chrono::milliseconds timeout) const;
  /// Waits for the end. The result is whole, whatever `read` has taken.
  const Result& result() const;
  /// Ends the request soon, with the tokens so far. May be called from any thread.
  void cancel();

 private:
  friend class EngineCore;
  explicit RequestHandle(std::shared_ptr<Mailbox> mailbox);
  std::shared_ptr<Mailbox> mailbox_;
};

/// One loaded model, and the continuous batch that runs on it.
class Engine {
 public:
  /// `model` is a folder or a Hugging Face name.
  explicit Engine(const std::string& model, const EngineOptions& options = {});
  /// An engine for each model. They share one set of threads, by turns, and divide the memory that
  /// one would take, or `kv_memory`. `max_model_len` is a cap on each. Options that are made for
  /// one model, such as a template, an adapter or a draft model, go to the first.
  static std::vector<Engine> load_together(const std::vector<std::string>& models,
                                           const EngineOptions& options = {});
  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  /// Cancels whatever still runs.
  ~Engine();

  /// Checks, tokenizes and queues a request, from any thread. Throws Error for a bad one.
  RequestHandle submit(const Request& request);
  /// Runs one step of an engine that has no thread of its own. Returns whether work remains.
  bool step();

  /// Loads a PEFT adapter from a folder or a Hugging Face name, from any thread, for requests that
  /// name it. It stays as long as the engine. Does nothing if the name already has that path.
  void add_lora(const std::string& name, const std::string& path, const Reporter& reporter = {});
  /// The adapters' names, in the order of loading.
  std::vector<std::string> loras() const;

  EngineStats stats() const;
  const Tokenizer& tokenizer() const;
  int max_model_len() const;
  int max_seqs() const;
  bool supports(Task task) const;

 private:
  struct Impl;
  explicit Engine(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace paceline
