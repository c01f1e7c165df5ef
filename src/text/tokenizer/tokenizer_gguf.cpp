#include "text/tokenizer/tokenizer_gguf.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/gguf/tokens.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

using gguf::TokenType;

/// What `tokenizer.ggml.pre` stands for: these parts of the model's own tokenizer.json.
struct NamedPreTokenizer {
  std::vector<std::string_view> names;
  std::vector<std::string> splits;
  bool composes = false;  ///< Normalizes to NFC.
  bool takes_whole_words = false;
  bool adds_bos = false;  ///< Unless the file says otherwise.
};

std::vector<NamedPreTokenizer> named_pre_tokenizers() {
  const std::string suffix = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto by_words = [&](const std::string& digits, const std::string& further_letters = "") {
    return fmt::format(
        R"({0}|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}{1}]+|{2}| ?[^\s\p{{L}}{1}\p{{N}}]+[\r\n]*{3})",
        suffix, further_letters, digits, spaces);
  };
  const auto by_case = [&](const std::string& ending, const std::string& digits) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{5})",
                       R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                       R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", ending, digits, spaces);
  };
  const std::string digit = R"(\p{N})";
  const std::string digits = R"(\p{N}{1,3})";
  const std::string gpt2(kByteLevelPattern);
  return {
      {.names = {"gpt-2"}, .splits = {gpt2}},
      {.names = {"smollm", "refact", "starcoder"}, .splits = {digit, gpt2}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2"},
       .splits = {by_words(digits)},
       .takes_whole_words = true,
       .adds_bos = true},
      {.names = {"smaug-bpe", "glm4"}, .splits = {by_words(digits)}, .takes_whole_words = true},
      {.names = {"dbrx"}, .splits = {by_words(digits)}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .splits = {by_words(digit)}, .composes = true},
      {.names = {"qwen35"}, .splits = {by_words(digit, R"(\p{M})")}, .composes = true},
      {.names = {"tekken", "pixtral"},
       .splits = {by_case("", digit)},
       .takes_whole_words = true,
       .adds_bos = true},
      {.names = {"gpt-4o"}, .splits = {by_case(suffix + "?", digits)}},
  };
}

NamedPreTokenizer find_pre_tokenizer(const gguf::File& file) {
  const char* const key = "tokenizer.ggml.pre";
  std::vector<std::string_view> known;
  for (const NamedPreTokenizer& named : named_pre_tokenizers()) {
    if (std::ranges::count(named.names, file.string(key).value_or("")) > 0) return named;
    known.insert(known.end(), named.names.begin(), named.names.end());
  }
  file.refuse(key, fmt::format("a supported pre-tokenizer ({})", fmt::join(known, ", ")));
}

void read_merges(const gguf::File& file, TokenizerSpec& spec) {
  const char* const key = "tokenizer.ggml.merges";
  if (!file.has(key)) file.refuse(key, "a list of merges");
  for (const std::string_view merge : file.strings(key)) {
    const std::size_t space = merge.find(' ', 1);
    if (space == merge.npos) {
      fail(ErrorKind::bad_model, "{}: a merge must be two tokens with a space between, not {}",
           file.name(), quote_for_error(merge));
    }
    spec.bpe.merges.push_back(merge.substr(0, space));
    spec.bpe.merges.push_back(merge.substr(space + 1));
  }
}

/// Returns whether such a tokenizer adds BOS by default.
bool read_byte_level(const gguf::File& file, TokenizerSpec& spec) {
  const NamedPreTokenizer named = find_pre_tokenizer(file);
  if (named.composes) spec.normalizer.steps.emplace_back(NormalForm::nfc);
  for (const std::string& split : named.splits) {
    spec.pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Pattern::regex(split)});
  }
  spec.pre_tokenizer.steps.emplace_back(PreTokenizer::ToByteAlphabet{});
  spec.spelling.byte_alphabet = true;
  spec.bpe.ignore_merges = named.takes_whole_words;
  read_merges(file, spec);
  return named.adds_bos;
}

/// SentencePiece merges the pair whose token scores highest. Equal scores get equal ranks.
std::vector<std::uint32_t> ranks_by_score(const gguf::File& file,
                                          const std::vector<gguf::Token>& tokens) {
  const char* const key = "tokenizer.ggml.scores";
  const std::vector<double> scores = file.numbers(key);
  if (scores.size() != tokens.size()) {
    file.refuse(key, fmt::format("a list of {} numbers", tokens.size()));
  }
  std::vector<std::uint32_t> order;
  for (std::uint32_t id = 0; id < tokens.size(); ++id) {
    const TokenType type = tokens[id].type;
    if (type == TokenType::normal || type == TokenType::user_defined) order.push_back(id);
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::uint32_t id) { return scores[id]; });
  // A file made from a tokenizer.json has one score throughout, and its ids are the order.
  const bool scored = !order.empty() && scores[order.front()] != scores[order.back()];
  std::vector<std::uint32_t> ranks(tokens.size(), BpeSpec::kNeverMerged);
  for (std::uint32_t place = 0; place < order.size(); ++place) {
    const bool tied = scored && place > 0 && scores[order[place]] == scores[order[place - 1]];
    ranks[order[place]] = tied ? ranks[order[place - 1]] : place;
  }
  return ranks;
}

/// All of SentencePiece but the order of its merges.
void read_sentence_piece(const gguf::File& file, TokenizerSpec& spec) {
  const std::string space = "\u2581";
  const bool pads = file.boolean("tokenizer.ggml.add_space_prefix").value_or(true);
  if (pads) spec.normalizer.steps.emplace_back(Normalizer::Prepend{space});
  spec.normalizer.steps.emplace_back(Normalizer::Replace{Pattern::literal(" "), space});
  spec.spelling = {.byte_tokens = true, .space = space, .pads_with_space = pads};
  spec.bpe.byte_fallback = true;
  spec.bpe.fuse_unknown = true;
  // The file does not say that Phi-3's own tokens swallow the white space after them.
  if (file.string("general.architecture") != "phi3") return;
  for (AddedToken& token : spec.added_tokens) {
    token.rstrip =
        token.content != "<unk>" && token.content != "<s>" && token.content != "<|endoftext|>";
  }
}

void add_tokens(const gguf::File& file, const std::vector<gguf::Token>& tokens,
                TokenizerSpec& spec) {
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    const auto [spelling, type] = tokens[id];
    if (find_invalid_utf8(spelling)) {
      fail(ErrorKind::bad_model, "{}: token {} is not UTF-8: {}", file.name(), id,
           quote_for_error(spelling));
    }
    // Unused tokens only pad the vocabulary to the model's size.
    spec.bpe.spellings.push_back(type == TokenType::unused ? "" : spelling);
    const bool special = type == TokenType::control || type == TokenType::unknown;
    if (special || type == TokenType::user_defined) {
      spec.added_tokens.push_back({.id = id, .content = std::string(spelling), .special = special});
    }
  }
}

}  // namespace

GgufTokenizer read_gguf_tokenizer(const gguf::File& file) {
  const std::vector<gguf::Token> tokens = gguf::read_tokens(file);
  GgufTokenizer tokenizer;
  TokenizerSpec& spec = tokenizer.spec;
  add_tokens(file, tokens, spec);

  bool adds_bos = true;
  if (const auto model = file.string("tokenizer.ggml.model"); model == "gpt2") {
    adds_bos = read_byte_level(file, spec);
  } else if (model == "llama") {
    read_sentence_piece(file, spec);
    spec.bpe.ranks = ranks_by_score(file, tokens);
  } else if (model == "gemma4") {
    read_sentence_piece(file, spec);
    read_merges(file, spec);
  } else {
    file.refuse("tokenizer.ggml.model", "a supported tokenizer (gpt2, llama, gemma4)");
  }

  const auto name = [&](const char* role, const char* variable) {
    const std::optional<TokenId> id = gguf::token_with_role(file, role, tokens.size());
    if (id) tokenizer.named_tokens[variable] = tokens[*id].spelling;
    return id;
  };
  const auto bos = name("bos", "bos_token");
  const auto eos = name("eos", "eos_token");
  name("padding", "pad_token");
  const auto unknown = name("unknown", "unk_token");
  // A byte-level tokenizer may name one, and yet drops the bytes that it lacks.
  if (unknown && !spec.spelling.byte_alphabet) spec.bpe.unknown_token = tokens[*unknown].spelling;
  // Early files of Gemma 4 deny it the BOS that it needs.
  adds_bos = file.boolean("tokenizer.ggml.add_bos_token").value_or(adds_bos) ||
             file.string("tokenizer.ggml.model") == "gemma4";
  if (bos && adds_bos) spec.prefix = {*bos};
  if (eos && file.boolean("tokenizer.ggml.add_eos_token").value_or(false)) spec.suffix = {*eos};
  return tokenizer;
}

}  // namespace paceline
