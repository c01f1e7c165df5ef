#include "text/tokenizer/tokenizer_json.h"

#include <string>
#include <utility>

#include "support/base64.h"
#include "support/error.h"
#include "support/unicode.h"
#include "text/tokenizer/tokenizer_file.h"

namespace paceline {
namespace {

using Behavior = PreTokenizer::Behavior;

/// The pre-tokenizer recurses once for each step.
constexpr std::size_t kMaxPreTokenizerSteps = 64;

[[noreturn]] void refuse_type(const char* key, const char* expected, const Json& found) {
  fail(ErrorKind::bad_model, "`{}` must be {}, not {}", key, expected, found.type_name());
}

[[noreturn]] void refuse_part(std::string_view part, std::string_view name,
                              std::string_view supported) {
  fail(ErrorKind::bad_model, "the {} {} is not supported (supported: {})", part,
       quote_for_error(name), supported);
}

std::string string_of(const Json& json, const char* key, const char* fallback = nullptr) {
  const Json& value = member_of(json, key);
  if (value.is_null() && fallback != nullptr) return fallback;
  if (!value.is_string()) refuse_type(key, "a string", value);
  return value.get<std::string>();
}

bool flag_of(const Json& json, const char* key, bool fallback = false) {
  const Json& value = member_of(json, key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) refuse_type(key, "true or false", value);
  return value.get<bool>();
}

/// A missing list is an empty one.
const Json& list_of(const Json& json, const char* key) {
  const Json& value = member_of(json, key);
  if (!value.is_array() && !value.is_null()) refuse_type(key, "a list", value);
  return value;
}

TokenId read_token_id(const Json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= kMaxVocabularySize) {
    fail(ErrorKind::bad_model, "a token's id must be a whole number below {}, not {}",
         kMaxVocabularySize, quote_for_error(id.dump()));
  }
  return id.get<TokenId>();
}

/// Visits a stage's parts, however its Sequences nest them under `key`.
void for_each_part(const Json& stage, const char* key,
                   FunctionRef<void(const std::string& type, const Json& part)> visit) {
  if (stage.is_null()) return;
  const std::string type = string_of(stage, "type");
  if (type != "Sequence") return visit(type, stage);
  for (const Json& part : list_of(stage, key)) for_each_part(part, key, visit);
}

Pattern read_pattern(const Json& part) {
  const Json& pattern = member_of(part, "pattern");
  return pattern.contains("Regex") ? Pattern::regex(string_of(pattern, "Regex"))
                                   : Pattern::literal(string_of(pattern, "String"));
}

Normalizer::Step read_normalizer(const std::string& type, const Json& part) {
  if (type == "NFC") return NormalForm::nfc;
  if (type == "NFD") return NormalForm::nfd;
  if (type == "NFKC") return NormalForm::nfkc;
  if (type == "NFKD") return NormalForm::nfkd;
  if (type == "Lowercase") return Normalizer::Lowercase{};
  if (type == "Prepend") return Normalizer::Prepend{string_of(part, "prepend")};
  if (type == "Replace") {
    std::string content = string_of(part, "content");
    return Normalizer::Replace{read_pattern(part), std::move(content)};
  }
  if (type == "Strip") {
    return Normalizer::Strip{flag_of(part, "strip_left"), flag_of(part, "strip_right")};
  }
  if (type == "Precompiled") {
    return CharacterMap(from_base64(string_of(part, "precompiled_charsmap", "")).value_or(""));
  }
  refuse_part("normalizer", type,
              "BertNormalizer, NFC, NFD, NFKC, NFKD, Lowercase, Precompiled, Prepend, Replace, "
              "Strip");
}

void read_bert_normalizer(const Json& part, std::vector<Normalizer::Step>& steps) {
  const bool lowers = flag_of(part, "lowercase", true);
  if (flag_of(part, "clean_text", true)) steps.emplace_back(Normalizer::Clean{});
  if (flag_of(part, "handle_chinese_chars", true))
    steps.emplace_back(Normalizer::SpaceIdeographs{});
  if (flag_of(part, "strip_accents", lowers)) {
    steps.emplace_back(NormalForm::nfd);
    steps.emplace_back(Normalizer::DropNonspacingMarks{});
  }
  if (lowers) steps.emplace_back(Normalizer::Lowercase{});
}

Behavior read_behavior(const Json& part) {
  const std::string name = string_of(part, "behavior", "Isolated");
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse_part("split behavior", name,
              "Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous");
}

std::string read_prepend_scheme(const Json& metaspace) {
  // Older files say it with add_prefix_space.
  if (!flag_of(metaspace, "add_prefix_space", true)) return "never";
  std::string scheme = string_of(metaspace, "prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    refuse_part("prepend_scheme", scheme, "always, first, never");
  }
  return scheme;
}

void read_pre_tokenizer(const std::string& type, const Json& part,
                        std::vector<PreTokenizer::Step>& steps) {
  const auto split = [&](Pattern pattern, Behavior behavior, bool invert = false) {
    steps.emplace_back(PreTokenizer::Split{std::move(pattern), behavior, invert});
  };
  if (type == "Split") {
    split(read_pattern(part), read_behavior(part), flag_of(part, "invert"));
  } else if (type == "ByteLevel") {
    if (flag_of(part, "add_prefix_space")) steps.emplace_back(PreTokenizer::AddPrefix{" "});
    if (flag_of(part, "use_regex", true)) {
      split(Pattern::regex(kByteLevelPattern), Behavior::isolated);
    }
    steps.emplace_back(PreTokenizer::ToByteAlphabet{});
  } else if (type == "Metaspace") {
    const std::string space = string_of(part, "replacement");
    const std::string scheme = read_prepend_scheme(part);
    steps.emplace_back(PreTokenizer::ReplaceSpaces{space});
    if (scheme != "never") steps.emplace_back(PreTokenizer::AddPrefix{space, scheme == "first"});
    if (flag_of(part, "split", true)) split(Pattern::literal(space), Behavior::merged_with_next);
  } else if (type == "Digits") {
    split(Pattern::regex(R"(\p{N})"),
          flag_of(part, "individual_digits") ? Behavior::isolated : Behavior::contiguous);
  } else if (type == "Punctuation") {
    split(Pattern::regex(R"([\p{P}$+<=>^`|~])"), read_behavior(part));
  } else if (type == "WhitespaceSplit") {
    split(Pattern::regex(R"(\s)"), Behavior::removed);
  } else if (type == "BertPreTokenizer") {
    split(Pattern::regex(R"([^\s\p{P}$+<=>^`|~]+|\S)"), Behavior::removed, /*invert=*/true);
  } else {
    refuse_part(
        "pre-tokenizer", type,
        "BertPreTokenizer, ByteLevel, Digits, Metaspace, Punctuation, Split, WhitespaceSplit");
  }
  if (steps.size() > kMaxPreTokenizerSteps) {
    fail(ErrorKind::bad_model, "the pre-tokenizer has more than {} steps", kMaxPreTokenizerSteps);
  }
}

void read_decoder(const std::string& type, const Json& part, TokenSpelling& spelling) {
  if (type == "ByteLevel") {
    spelling.byte_alphabet = true;
  } else if (type == "ByteFallback") {
    spelling.byte_tokens = true;
  } else if (type == "Metaspace") {
    spelling.space = string_of(part, "replacement");
    spelling.pads_with_space = read_prepend_scheme(part) != "never";
  } else if (type == "Replace" && string_of(part, "content") == " ") {
    spelling.space = string_of(member_of(part, "pattern"), "String");
  } else if (type == "Strip" && string_of(part, "content") == " " &&
             member_of(part, "start") <= 1 && member_of(part, "stop") == 0) {
    spelling.pads_with_space = member_of(part, "start") == 1;
  } else if (type == "WordPiece") {
    spelling.continuation = string_of(part, "prefix", "##");
    spelling.pads_with_space = true;
  } else if (type != "Fuse") {
    refuse_part("decoder", type,
                "ByteLevel, ByteFallback, Fuse, Metaspace, Replace by a space, Strip of one "
                "leading space, WordPiece");
  }
}

/// A TemplateProcessing's "single" or "pair".
Frame read_frame(const Json& processor, const char* key) {
  Frame frame;
  for (const Json& item : list_of(processor, key)) {
    const bool is_text = item.contains("Sequence");
    const Json& part = member_of(item, is_text ? "Sequence" : "SpecialToken");
    const bool is_second = member_of(part, "type_id") == 1;
    if (is_text) {
      const bool is_b = member_of(part, "id") == "B";
      frame.push_back({is_b ? FramePart::kSecondText : FramePart::kFirstText, is_second});
      continue;
    }
    const std::string name = string_of(part, "id");
    const Json& token = member_of(member_of(processor, "special_tokens"), name.c_str());
    if (token.is_null()) {
      fail(ErrorKind::bad_model, "the post-processor does not define {}", quote_for_error(name));
    }
    for (const Json& id : list_of(token, "ids")) frame.push_back({read_token_id(id), is_second});
  }
  return frame;
}

/// BERT's or RoBERTa's, which give only their two tokens.
void read_fixed_frame(const std::string& type, const Json& part, TokenizerSpec& spec) {
  const auto token = [&](const char* key) {
    const Json& name_and_id = list_of(part, key);
    if (name_and_id.size() != 2) {
      fail(ErrorKind::bad_model, "{} needs `{}`, as a token and its id", type, key);
    }
    return read_token_id(name_and_id[1]);
  };
  const TokenId start = token("cls");
  const TokenId end = token("sep");
  spec.prefix.insert(spec.prefix.begin(), start);
  spec.suffix.push_back(end);
  const bool is_bert = type == "BertProcessing";
  spec.pair = {{start}, {FramePart::kFirstText}, {end}};
  if (!is_bert) spec.pair.push_back({end});
  spec.pair.push_back({FramePart::kSecondText, is_bert});
  spec.pair.push_back({end, is_bert});
}

void read_post_processor(const std::string& type, const Json& part, TokenizerSpec& spec) {
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    return read_fixed_frame(type, part, spec);
  }
  if (type != "TemplateProcessing") {
    refuse_part("post-processor", type,
                "BertProcessing, ByteLevel, RobertaProcessing, TemplateProcessing");
  }
  std::vector<TokenId> before;
  std::vector<TokenId>* side = &before;
  for (const FramePart& item : read_frame(part, "single")) {
    if (item.token < 0) {
      side = &spec.suffix;
    } else {
      side->push_back(item.token);
    }
  }
  spec.prefix.insert(spec.prefix.begin(), before.begin(), before.end());
  spec.pair = read_frame(part, "pair");
}

WordPieceSpec read_word_piece(const Json& model) {
  constexpr std::size_t kUsualLongestWord = 100;
  const Json& longest = member_of(model, "max_input_chars_per_word");
  return {.unknown_token = string_of(model, "unk_token", "[UNK]"),
          .continuation = string_of(model, "continuing_subword_prefix", "##"),
          .longest_word =
              longest.is_number_unsigned() ? longest.get<std::size_t>() : kUsualLongestWord};
}

UnigramSpec read_unigram(const Json& model, TokenizerFile& file) {
  if (flag_of(model, "byte_fallback") || member_of(model, "unk_id").is_null()) {
    fail(ErrorKind::bad_model, "Unigram with `byte_fallback` or without `unk_id` is not supported");
  }
  return {std::move(file.scores), read_token_id(member_of(model, "unk_id"))};
}

BpeSpec read_bpe(const Json& model, TokenizerFile& file) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix", "dropout"}) {
    const Json& value = member_of(model, key);
    if (value.is_string() ? !string_of(model, key).empty() : !value.is_null() && value != 0) {
      fail(ErrorKind::bad_model, "BPE with `{}` is not supported", key);
    }
  }
  BpeSpec bpe{std::move(file.spellings), std::move(file.merges)};
  bpe.unknown_token = string_of(model, "unk_token", "");
  bpe.fuse_unknown = flag_of(model, "fuse_unk");
  bpe.byte_fallback = flag_of(model, "byte_fallback");
  bpe.ignore_merges = flag_of(model, "ignore_merges");
  return bpe;
}

/// Older files leave the type out.
const char* implied_type(const Json& model) {
  if (model.contains("merges")) return "BPE";
  if (model.contains("unk_id")) return "Unigram";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "(none)";
}

void read_model(TokenizerFile& file, TokenizerSpec& spec) {
  const Json& model = member_of(file.settings, "model");
  if (!model.is_object()) refuse_type("model", "an object", model);
  const std::string type = string_of(model, "type", implied_type(model));
  if (type == "BPE") {
    spec.bpe = read_bpe(model, file);
  } else if (type == "WordPiece") {
    spec.other_model = read_word_piece(model);
  } else if (type == "Unigram") {
    spec.other_model = read_unigram(model, file);
  } else {
    refuse_part("model", type, "BPE, Unigram, WordPiece");
  }
  if (type != "BPE") spec.bpe.spellings = std::move(file.spellings);
  if (spec.bpe.spellings.size() == 0) fail(ErrorKind::bad_model, "`model.vocab` has no tokens");
}

}  // namespace

const Json& member_of(const Json& json, const char* key) {
  static const Json kNull;
  const auto found = json.find(key);
  return found == json.end() ? kNull : *found;
}

AddedToken read_added_token(const Json& entry, const Json& id) {
  AddedToken token;
  token.id = read_token_id(id);
  token.content = string_of(entry, "content");
  token.special = flag_of(entry, "special");
  token.normalized = flag_of(entry, "normalized", !token.special);
  token.single_word = flag_of(entry, "single_word");
  token.lstrip = flag_of(entry, "lstrip");
  token.rstrip = flag_of(entry, "rstrip");
  return token;
}

TokenizerSpec read_tokenizer_json(std::string_view text) {
  TokenizerFile file = parse_tokenizer_file(text);
  const Json& settings = file.settings;
  TokenizerSpec spec;
  read_model(file, spec);
  for (const Json& entry : list_of(settings, "added_tokens")) {
    spec.added_tokens.push_back(read_added_token(entry, member_of(entry, "id")));
  }
  for_each_part(member_of(settings, "normalizer"), "normalizers", [&](auto& type, auto& part) {
    if (type == "BertNormalizer") return read_bert_normalizer(part, spec.normalizer.steps);
    spec.normalizer.steps.push_back(read_normalizer(type, part));
  });
  for_each_part(member_of(settings, "pre_tokenizer"), "pretokenizers", [&](auto& type, auto& part) {
    read_pre_tokenizer(type, part, spec.pre_tokenizer.steps);
    if (type == "ByteLevel") spec.spelling.byte_alphabet = true;  // Some files have no decoder.
  });
  for_each_part(member_of(settings, "post_processor"), "processors",
                [&](auto& type, auto& part) { read_post_processor(type, part, spec); });
  for_each_part(member_of(settings, "decoder"), "decoders",
                [&](auto& type, auto& part) { read_decoder(type, part, spec.spelling); });
  return spec;
}

}  // namespace paceline
