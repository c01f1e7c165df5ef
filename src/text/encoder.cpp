#include "text/encoder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "support/error.h"
#include "support/unicode.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/spec.h"

namespace paceline {
namespace {

/// Positions in a word are 32 bits wide, and normalizing may make a text many times longer.
constexpr std::size_t kMaxEncodedBytes = std::size_t{64} << 20;

std::string bytes_of_spelling(std::string_view spelling, TokenKind kind, const TokenSpelling& how) {
  if (kind == TokenKind::special) return std::string(spelling);
  if (how.byte_tokens) {
    if (const auto byte = from_byte_token(spelling)) return {*byte};
  }
  if (how.byte_alphabet && kind == TokenKind::normal) {
    if (auto bytes = from_byte_alphabet(spelling)) return std::move(*bytes);
  }
  if (!how.continuation.empty() && !spelling.empty()) {
    const bool continues = spelling.starts_with(how.continuation);
    return continues ? std::string(spelling.substr(how.continuation.size()))
                     : ' ' + std::string(spelling);
  }
  std::string bytes;
  while (!spelling.empty()) {
    const bool is_space = !how.space.empty() && spelling.starts_with(how.space);
    bytes += is_space ? ' ' : spelling[0];
    spelling.remove_prefix(is_space ? how.space.size() : 1);
  }
  return bytes;
}

Vocabulary make_vocabulary(const TokenizerSpec& spec) {
  const StringList& spellings = spec.bpe.spellings;
  std::vector<const AddedToken*> added(spellings.size());
  for (const AddedToken& token : spec.added_tokens) {
    added.resize(std::max<std::size_t>(added.size(), token.id + 1));
    added[token.id] = &token;
  }
  Vocabulary vocabulary(spec.spelling.pads_with_space);
  for (std::size_t id = 0; id < added.size(); ++id) {
    std::string_view spelling = id < spellings.size() ? spellings[id] : "";
    TokenKind kind = TokenKind::normal;
    if (added[id] != nullptr) {
      spelling = added[id]->content;
      kind = added[id]->special ? TokenKind::special : TokenKind::added;
    }
    // It stands for the text that it matches, which may start with a normalizer's space.
    std::string text(spelling);
    if (kind == TokenKind::added && added[id]->normalized) {
      text = spec.normalizer.apply(MarkedText(text)).str();
    }
    vocabulary.add(bytes_of_spelling(text, kind, spec.spelling), kind, spelling);
  }
  return vocabulary;
}

AddedTokenFinder make_finder(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  for (AddedToken token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    if (normalized) token.content = spec.normalizer.apply(MarkedText(token.content)).str();
    tokens.push_back(std::move(token));
  }
  return AddedTokenFinder(std::move(tokens));
}

std::vector<TokenId> special_ids(const TokenizerSpec& spec) {
  std::vector<TokenId> ids;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.special) ids.push_back(token.id);
  }
  return ids;
}

using WordModel = std::variant<Bpe, WordPiece, Unigram>;

WordModel make_word_model(TokenizerSpec& spec) {
  if (auto* word_piece = std::get_if<WordPieceSpec>(&spec.other_model)) {
    return WordPiece(std::move(spec.bpe.spellings), std::move(*word_piece));
  }
  if (auto* unigram = std::get_if<UnigramSpec>(&spec.other_model)) {
    return Unigram(std::move(spec.bpe.spellings), std::move(*unigram));
  }
  return Bpe(std::move(spec.bpe), special_ids(spec));
}

}  // namespace

/// In the order that text passes through them.
struct Encoder::Stages {
  explicit Stages(TokenizerSpec spec)
      : vocabulary(make_vocabulary(spec)),
        raw_tokens(make_finder(spec, false)),
        normalizer(spec.normalizer),
        normalized_tokens(make_finder(spec, true)),
        pre_tokenizer(std::move(spec.pre_tokenizer)),
        model(make_word_model(spec)),
        prefix(std::move(spec.prefix)),
        suffix(std::move(spec.suffix)),
        pair(std::move(spec.pair)) {}

  /// May throw TooManyTokens if the word has more than `room`.
  void encode_word(std::string_view word, bool from_user, std::size_t room,
                   Bpe::Workspace& workspace, std::vector<TokenId>& tokens) const {
    if (const auto* bpe = std::get_if<Bpe>(&model)) {
      if (word.size() > room && bpe->least_tokens(word) > room) throw TooManyTokens();
      bpe->encode(word, from_user, workspace, tokens);
    } else if (const auto* unigram = std::get_if<Unigram>(&model)) {
      const auto is_barred = [&](TokenId id) { return from_user && vocabulary.is_special(id); };
      unigram->encode(word, is_barred, tokens);
    } else {
      std::get<WordPiece>(model).encode(word, tokens);
    }
  }

  Vocabulary vocabulary;
  AddedTokenFinder raw_tokens;
  Normalizer normalizer;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  WordModel model;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  Frame pair;
};

Encoder::Encoder(TokenizerSpec spec) : stages_(std::make_shared<const Stages>(std::move(spec))) {
  for (const auto* frame : {&stages_->prefix, &stages_->suffix}) {
    for (const TokenId token : *frame) {
      if (vocabulary().contains(token)) continue;
      fail(ErrorKind::bad_model, "the post-processor adds token {}, but there are only {}", token,
           vocabulary().size());
    }
  }
}

const Vocabulary& Encoder::vocabulary() const { return stages_->vocabulary; }

std::optional<TokenId> Encoder::find(std::string_view bytes) const {
  std::optional<TokenId> found;
  // The last normal one, because byte-fallback tokens come first and repeat the letters.
  for (TokenId token = 0; !bytes.empty() && token < vocabulary().size(); ++token) {
    if (vocabulary().bytes(token) != bytes) continue;
    found = token;
    if (vocabulary().kind(token) != TokenKind::normal) break;
  }
  return found;
}

std::vector<TokenId> Encoder::encode(std::string_view text) const {
  return encode(MarkedText(std::string(text)));
}

std::vector<TokenId> Encoder::encode(const MarkedText& text, std::size_t most) const {
  if (text.size() > kMaxEncodedBytes) {
    fail(ErrorKind::invalid_argument, "the text has {} bytes, and the limit is {} MiB", text.size(),
         kMaxEncodedBytes >> 20);
  }
  require_utf8(text.str(), "the text");
  const Stages& stages = *stages_;
  std::vector<TokenId> tokens;
  Bpe::Workspace workspace;
  const auto add_token = [&](TokenId token) {
    tokens.push_back(token);
    if (tokens.size() > most) throw TooManyTokens();
  };
  stages.raw_tokens.split(text, add_token, [&](std::size_t raw_begin, std::size_t raw_end) {
    const MarkedText normal = stages.normalizer.apply(text.slice(raw_begin, raw_end));
    stages.normalized_tokens.split(normal, add_token, [&](std::size_t begin, std::size_t end) {
      const bool from_user = normal.touches_user(begin, end);
      const auto add_word = [&](std::string_view word) {
        stages.encode_word(word, from_user, most - tokens.size(), workspace, tokens);
        if (tokens.size() > most) throw TooManyTokens();
      };
      stages.pre_tokenizer.split(std::string_view(normal.str()).substr(begin, end - begin),
                                 raw_begin == 0 && begin == 0, add_word);
    });
  });
  return tokens;
}

std::vector<TokenId> Encoder::encode_framed(std::string_view text, std::size_t most) const {
  std::vector<TokenId> tokens = encode(MarkedText(std::string(text)), most);
  const std::vector<TokenId>& prefix = stages_->prefix;
  if (tokens.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), tokens.begin())) {
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  }
  tokens.insert(tokens.end(), stages_->suffix.begin(), stages_->suffix.end());
  return tokens;
}

Frame Encoder::frame() const {
  Frame frame;
  for (const TokenId token : stages_->prefix) frame.push_back({token});
  frame.push_back({FramePart::kFirstText});
  for (const TokenId token : stages_->suffix) frame.push_back({token});
  return frame;
}

Frame Encoder::pair_frame() const {
  if (!stages_->pair.empty()) return stages_->pair;
  return {{FramePart::kFirstText}, {FramePart::kSecondText, true}};
}

}  // namespace paceline
