#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/request.h"
#include "text/chat_template.h"
#include "text/encoder.h"
#include "text/vocabulary.h"

namespace paceline {

/// All that a model knows about text: the way into this room. Copies are cheap and share one
/// vocabulary. Every method may be called from any thread, and throws Error for bad input.
class TextCodec {
 public:
  /// Reads a GGUF file's metadata; or a folder's tokenizer.json and, where present,
  /// tokenizer_config.json, special_tokens_map.json, chat_template.jinja and chat_template.json.
  /// A `chat_template` replaces the model's own, and must parse. A model whose own template is
  /// missing or broken fails only its chats.
  static TextCodec load(const std::filesystem::path& model, std::string_view chat_template = {},
                        ChatDefaults chat_defaults = {});

  /// A codec that needs no files, for tests. Token i below 256 is the byte i. Then come the special
  /// tokens <|endoftext|> (256), <|im_start|> (257, BOS) and <|im_end|> (258, EOS), and `words` as
  /// added tokens from 259 on. Chats are written in ChatML, and raw text gets no BOS.
  static TextCodec of_bytes(const std::vector<std::string>& words = {});

  const Vocabulary& vocabulary() const { return encoder_.vocabulary(); }
  const Encoder& encoder() const { return encoder_; }
  std::optional<TokenId> bos() const { return bos_; }
  std::optional<TokenId> eos() const { return eos_; }
  std::optional<TokenId> pad() const { return pad_; }
  std::optional<TokenId> unknown() const { return unknown_; }

  /// A raw prompt, with the tokenizer's own BOS if it adds one. Empty text may give no tokens.
  std::vector<TokenId> encode_prompt(std::string_view text) const;
  /// A conversation: only what its template writes, so never a second BOS.
  std::vector<TokenId> encode_chat(const Chat& chat) const;
  /// Text or a conversation as above, and token ids as they are. It may throw TooManyTokens for a
  /// prompt of more than `most`.
  std::vector<TokenId> encode_any(const Prompt& prompt, std::size_t most = kAnyTokenCount) const;
  MarkedText render_chat(const Chat& chat) const;
  const std::string& chat_template_source() const { return chat_template_source_; }
  const ChatDefaults& chat_defaults() const { return chat_defaults_; }
  /// Why chats would fail; empty if the model has a usable template.
  const std::string& chat_problem() const { return chat_problem_; }

 private:
  explicit TextCodec(Encoder encoder) : encoder_(std::move(encoder)) {}

  Encoder encoder_;
  std::optional<TokenId> bos_;
  std::optional<TokenId> eos_;
  std::optional<TokenId> pad_;
  std::optional<TokenId> unknown_;
  std::optional<ChatTemplate> chat_template_;
  std::optional<ChatTemplate> tool_template_;  ///< Some models have another for chats with tools.
  std::string chat_template_source_;
  std::string chat_problem_;
  ChatDefaults chat_defaults_;
};

}  // namespace paceline
