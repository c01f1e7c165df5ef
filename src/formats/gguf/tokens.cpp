#include "formats/gguf/tokens.h"

#include <algorithm>
#include <limits>

#include "support/error.h"

namespace paceline::gguf {
namespace {

/// A GGUF keeps one of its model's EOS ids, so the others are known by their spelling.
constexpr std::string_view kEndsOfTurn[] = {
    "<|im_end|>",      "<|endoftext|>",    "<|eot_id|>", "<|eom_id|>",
    "<|end_of_text|>", "<end_of_turn>",    "<eos>",      "<|end|>",
    "<turn|>",         "<|tool_response>", "<|return|>", "<|call|>"};

}  // namespace

std::vector<Token> read_tokens(const File& file) {
  file.require_first_part();
  const char* const types_key = "tokenizer.ggml.token_type";
  std::vector<Token> tokens;
  for (const std::string_view spelling : file.strings("tokenizer.ggml.tokens")) {
    tokens.push_back({spelling});
  }
  if (tokens.empty()) file.refuse("tokenizer.ggml.tokens", "the list of tokens");
  const std::vector<double> types = file.numbers(types_key);
  if (!types.empty() && types.size() != tokens.size()) {
    file.refuse(types_key, fmt::format("a list of {} numbers", tokens.size()));
  }
  for (std::size_t id = 0; id < types.size(); ++id) {
    if (types[id] < 1 || types[id] > static_cast<int>(TokenType::byte)) {
      fail(ErrorKind::bad_model, "{}: token {} must have a type from 1 to 6, but has {}",
           file.name(), id, types[id]);
    }
    tokens[id].type = static_cast<TokenType>(static_cast<int>(types[id]));
  }
  return tokens;
}

std::optional<TokenId> token_with_role(const File& file, std::string_view role,
                                       std::size_t tokens) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const std::vector<double> stored = file.numbers(key);
  // Some files write -1, signed or not, for "none".
  if (stored == std::vector{-1.0} || stored == std::vector{0x1p32 - 1}) return std::nullopt;
  return file.integer(key, 0, static_cast<int>(tokens) - 1);
}

GenerationConfig read_generation_config(const File& file) {
  const std::vector<Token> tokens = read_tokens(file);
  GenerationConfig config;
  config.bos_token = token_with_role(file, "bos", tokens.size());
  config.pad_token = token_with_role(file, "padding", tokens.size());
  const auto add_eos = [&](TokenId id) {
    if (std::ranges::count(config.eos_tokens, id) == 0) config.eos_tokens.push_back(id);
  };
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = token_with_role(file, role, tokens.size())) add_eos(*id);
  }
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    const auto [spelling, type] = tokens[id];
    // Some files of Gemma 4 call its <eos> an ordinary token.
    const bool is_added = type == TokenType::control || type == TokenType::user_defined ||
                          (spelling == "<eos>" && file.string("tokenizer.ggml.model") == "gemma4");
    if (is_added && std::ranges::count(kEndsOfTurn, spelling) > 0) add_eos(id);
  }
  // In gpt-oss's format, it ends only one message of a turn.
  if (std::ranges::count(tokens, "<|return|>", &Token::spelling) > 0) {
    std::erase_if(config.eos_tokens, [&](TokenId id) { return tokens[id].spelling == "<|end|>"; });
  }
  for (const double id : file.numbers("tokenizer.ggml.suppress_tokens")) {
    if (id >= 0 && id < static_cast<double>(tokens.size()))
      config.suppressed_tokens.push_back(static_cast<TokenId>(id));
  }
  config.temperature = file.number("general.sampling.temp", 0, 1e6);
  config.top_k = file.integer("general.sampling.top_k", -1, std::numeric_limits<int>::max());
  config.top_p = file.number("general.sampling.top_p", 0, 1);
  config.min_p = file.number("general.sampling.min_p", 0, 1);
  config.repetition_penalty = file.number("general.sampling.penalty_repeat", 1e-6, 1e6);
  return config;
}

}  // namespace paceline::gguf
