#include "text/text_codec.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/json_file.h"
#include "support/mapped_file.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/tokenizer_gguf.h"
#include "text/tokenizer/tokenizer_json.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

/// From a variable's name, such as `bos_token`, to the token's text.
using NamedTokens = std::map<std::string, std::string>;

constexpr std::string_view kChatMl =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

Json read_optional_json(const fs::path& path) {
  return path_exists(path) ? read_json_file(path) : Json::object();
}

void read_named_tokens(const Json& object, NamedTokens& tokens) {
  if (!object.is_object()) return;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    const Json& text = value.is_object() ? member_of(value, "content") : value;
    if (name.ends_with("_token") && text.is_string()) tokens.emplace(name, text.get<std::string>());
  }
}

/// Like transformers, takes in the added tokens that only tokenizer_config.json lists.
void add_configured_tokens(const Json& config, TokenizerSpec& spec) {
  const Json& listed = member_of(config, "added_tokens_decoder");
  if (!listed.is_object()) return;
  std::set<TokenId> known;
  for (const AddedToken& token : spec.added_tokens) known.insert(token.id);
  for (const auto& [key, entry] : listed.get_ref<const Json::object_t&>()) {
    std::uint64_t id = kMaxVocabularySize;
    std::from_chars(key.data(), key.data() + key.size(), id);
    AddedToken token = read_added_token(entry, id);
    if (!known.contains(token.id)) spec.added_tokens.push_back(std::move(token));
  }
}

/// In transformers, these classes rebuild the post-processor from `add_bos_token` and
/// `add_eos_token`, and the others ignore both.
void apply_configured_frame(const Json& config, const NamedTokens& named, TokenizerSpec& spec) {
  const Json& name = member_of(config, "tokenizer_class");
  if (!name.is_string()) return;
  const auto& tokenizer_class = name.get_ref<const std::string&>();
  if (!tokenizer_class.starts_with("Llama") && !tokenizer_class.starts_with("Gemma")) return;
  const auto apply = [&](const char* flag, const char* variable, std::vector<TokenId>& side) {
    if (member_of(config, flag) == false) side.clear();
    if (member_of(config, flag) != true || !named.contains(variable)) return;
    for (const AddedToken& token : spec.added_tokens) {
      if (token.content == named.at(variable)) side = {token.id};
    }
  };
  apply("add_bos_token", "bos_token", spec.prefix);
  apply("add_eos_token", "eos_token", spec.suffix);
}

/// Runs `make`, and names the file in its errors.
Encoder make_encoder(const fs::path& path, FunctionRef<TokenizerSpec()> make) {
  try {
    return Encoder(make());
  } catch (const Error& error) {
    fail(ErrorKind::bad_model, "cannot use the tokenizer in {}: {}", path.native(), error.what());
  }
}

Encoder load_encoder(const fs::path& folder, const Json& config, const NamedTokens& named) {
  const fs::path path = folder / "tokenizer.json";
  MappedFile file(path);
  return make_encoder(path, [&] {
    const MappedFile json = std::move(file);  // Unmapped before the tables are built.
    TokenizerSpec spec = read_tokenizer_json(
        {reinterpret_cast<const char*>(json.bytes().data()), json.bytes().size()});
    add_configured_tokens(config, spec);
    apply_configured_frame(config, named, spec);
    return spec;
  });
}

/// The template called `name`, from the places where transformers saves one, newest first.
std::optional<std::string> find_template(const fs::path& folder, const Json& config,
                                         const std::string& name) {
  const bool is_default = name == "default";
  const fs::path file = is_default ? folder / "chat_template.jinja"
                                   : folder / "additional_chat_templates" / (name + ".jinja");
  if (path_exists(file)) return read_file(file);
  if (path_exists(folder / "chat_template.jinja")) return std::nullopt;
  const Json processor_config = read_optional_json(folder / "chat_template.json");
  for (const Json* holder : {&config, &processor_config}) {
    const Json& listed = member_of(*holder, "chat_template");
    if (listed.is_string()) {
      return is_default ? std::optional(listed.get<std::string>()) : std::nullopt;
    }
    for (const Json& entry : listed) {
      const Json& source = member_of(entry, "template");
      if (member_of(entry, "name") == name && source.is_string()) return source.get<std::string>();
    }
  }
  return std::nullopt;
}

/// What a model's files say about text.
struct TextFiles {
  Encoder encoder;
  NamedTokens named;
  std::function<std::optional<std::string>(const std::string& name)> template_named;
};

TextFiles read_folder_text(const fs::path& folder) {
  const Json config = read_optional_json(folder / "tokenizer_config.json");
  NamedTokens named;
  read_named_tokens(config, named);
  read_named_tokens(member_of(config, "extra_special_tokens"), named);
  read_named_tokens(read_optional_json(folder / "special_tokens_map.json"), named);
  return {load_encoder(folder, config, named), named,
          [=](const std::string& name) { return find_template(folder, config, name); }};
}

TextFiles read_gguf_text(const fs::path& path) {
  const auto file = std::make_shared<const gguf::File>(path);
  GgufTokenizer tokenizer = read_gguf_tokenizer(*file);
  return {
      make_encoder(path, [&] { return std::move(tokenizer.spec); }), tokenizer.named_tokens,
      [file](const std::string& name) {
        const std::string key = "tokenizer.chat_template";
        return std::optional<std::string>(file->string(name == "default" ? key : key + "." + name));
      }};
}

bool offers_tools(const Chat& chat) {
  if (chat.template_kwargs_json.empty()) return false;
  const Json variables =
      parse_json(chat.template_kwargs_json, "chat_template_kwargs", ErrorKind::invalid_argument);
  return !member_of(variables, "tools").is_null();
}

}  // namespace

TextCodec TextCodec::load(const fs::path& model, std::string_view chat_template,
                          ChatDefaults chat_defaults) {
  template_time(chat_defaults.template_date);  // A bad date fails now, and not every chat.
  auto [encoder, named, template_named] =
      gguf::is_model_file(model) ? read_gguf_text(model) : read_folder_text(model);
  TextCodec codec(std::move(encoder));
  codec.chat_defaults_ = std::move(chat_defaults);
  if (named.contains("bos_token")) codec.bos_ = codec.encoder_.find(named["bos_token"]);
  if (named.contains("eos_token")) codec.eos_ = codec.encoder_.find(named["eos_token"]);
  if (named.contains("pad_token")) codec.pad_ = codec.encoder_.find(named["pad_token"]);
  if (named.contains("unk_token")) codec.unknown_ = codec.encoder_.find(named["unk_token"]);
  if (!chat_template.empty()) {
    codec.chat_template_.emplace(chat_template, named);
    codec.chat_template_source_ = chat_template;
    return codec;
  }
  try {
    const auto source = template_named("default");
    if (!source) {
      fail(ErrorKind::bad_model,
           "the model has no chat template; send a raw prompt, or give one with --chat-template");
    }
    codec.chat_template_.emplace(*source, named);
    codec.chat_template_source_ = *source;
    if (const auto for_tools = template_named("tool_use")) {
      codec.tool_template_.emplace(*for_tools, named);
    }
  } catch (const Error& error) {
    codec.chat_problem_ = error.what();
  }
  return codec;
}

TextCodec TextCodec::of_bytes(const std::vector<std::string>& words) {
  TokenizerSpec spec;
  for (int byte = 0; byte < 256; ++byte) {
    spec.bpe.spellings.push_back(to_byte_alphabet(std::string(1, static_cast<char>(byte))));
  }
  TokenId next = 256;
  for (const char* content : {"<|endoftext|>", "<|im_start|>", "<|im_end|>"}) {
    spec.added_tokens.push_back({.id = next++, .content = content, .special = true});
  }
  for (const std::string& word : words) spec.added_tokens.push_back({next++, word});
  spec.pre_tokenizer.steps.emplace_back(PreTokenizer::ToByteAlphabet{});
  spec.spelling.byte_alphabet = true;

  TextCodec codec{Encoder(std::move(spec))};
  codec.bos_ = 257;
  codec.eos_ = 258;
  codec.chat_template_.emplace(kChatMl, NamedTokens{});
  return codec;
}

std::vector<TokenId> TextCodec::encode_prompt(std::string_view text) const {
  return encoder_.encode_framed(text);
}

std::vector<TokenId> TextCodec::encode_chat(const Chat& chat) const {
  return encoder_.encode(render_chat(chat));
}

std::vector<TokenId> TextCodec::encode_any(const Prompt& prompt, std::size_t most) const {
  if (const auto* text = std::get_if<std::string>(&prompt))
    return encoder_.encode_framed(*text, most);
  if (const auto* chat = std::get_if<Chat>(&prompt))
    return encoder_.encode(render_chat(*chat), most);
  return std::get<std::vector<TokenId>>(prompt);
}

MarkedText TextCodec::render_chat(const Chat& chat) const {
  if (!chat_problem_.empty()) throw Error(ErrorKind::invalid_argument, chat_problem_);
  return (tool_template_ && offers_tools(chat) ? tool_template_ : chat_template_)
      ->render(chat, chat_defaults_);
}

}  // namespace paceline
