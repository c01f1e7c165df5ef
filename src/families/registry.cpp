#include "families/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "families/family.h"
#include "families/pooling_files.h"
#include "formats/gguf/parts.h"
#include "formats/json_fields.h"
#include "formats/peft_files.h"
#include "formats/sentence_modules.h"
#include "support/error.h"

namespace paceline {
namespace families {

#define PACELINE_FAMILY(name) \
  namespace name {            \
  Family family();            \
  }
#include "families/list.inc"
#undef PACELINE_FAMILY

namespace {

const std::vector<Family>& all() {
  static const std::vector<Family> kAll = {
#define PACELINE_FAMILY(name) name::family(),
#include "families/list.inc"
#undef PACELINE_FAMILY
  };
  return kAll;
}

using Names = std::vector<std::string_view> Family::*;

const Family* find_family(Names names, std::string_view name) {
  const auto found = std::ranges::find_if(
      all(), [&](const Family& family) { return std::ranges::count(family.*names, name) > 0; });
  return found == all().end() ? nullptr : &*found;
}

/// The nearest family has the most of the name's start, then experts or not alike, and is the
/// newest.
[[noreturn]] void refuse_family(const std::string& where, Names names, const std::string& name) {
  constexpr std::ptrdiff_t kLeastInCommon = 3;
  const auto likeness = [&](std::string_view other) {
    return std::pair(std::ranges::mismatch(name, other).in1 - name.begin(),
                     (name.find("moe") == name.npos) == (other.find("moe") == other.npos));
  };
  std::vector<std::string_view> known;
  for (const Family& family : all()) {
    if (!(family.*names).empty()) known.insert(known.begin(), (family.*names).back());
  }
  const std::string_view nearest = std::ranges::max(known, {}, likeness);
  std::ranges::sort(known);
  fail(ErrorKind::bad_model, "{} is of the family \"{}\", which Paceline does not run. {}", where,
       gguf::printable(name),
       likeness(nearest).first >= kLeastInCommon
           ? fmt::format("The nearest that it runs is {}", nearest)
           : fmt::format("It runs {}", fmt::join(known, ", ")));
}

const Family& family_of(const JsonFields& fields, const std::string& where) {
  const std::optional<std::string> type = fields.string("model_type");
  if (!type) fields.refuse("model_type", "the name of a family, such as llama");
  const Family* const family = find_family(&Family::model_types, *type);
  if (family == nullptr) refuse_family(where, &Family::model_types, *type);
  return *family;
}

const Family& family_of(const gguf::File& file) {
  const char* const key = "general.architecture";
  if (!file.has(key)) file.refuse(key, "the name of a family, such as llama");
  const std::string name(file.string(key).value_or(""));
  const Family* const family = find_family(&Family::gguf_architectures, name);
  if (family == nullptr) refuse_family(file.name(), &Family::gguf_architectures, name);
  return *family;
}

/// Each of these schemes stores a matrix in FP8, with factors beside it.
bool is_fp8(const JsonFields& scheme) {
  const std::string method = scheme.string("quant_method").value_or("");
  if (method == "compressed-tensors") return scheme.string("format") == "float-quantized";
  if (method == "modelopt") return scheme.string("quant_algo") == "FP8";
  return method == "fp8" || method == "fbgemm_fp8";
}

void refuse_all_but_text(const JsonFields& fields) {
  if (const Json* classes = fields.find("architectures")) {
    const auto generates_text = [](const Json& item) {
      const std::string name = item.is_string() ? item.get<std::string>() : "";
      return name.ends_with("ForCausalLM") || name.ends_with("ForConditionalGeneration");
    };
    if (!classes->empty() && std::none_of(classes->begin(), classes->end(), generates_text)) {
      fields.refuse("architectures", "a model that generates text, such as LlamaForCausalLM");
    }
  }
  // "vision" concerns only images.
  const Json* both_ways = fields.find("use_bidirectional_attention");
  if (both_ways != nullptr && *both_ways != false && *both_ways != "vision") {
    fields.refuse("use_bidirectional_attention", "false");
  }
}

void refuse_unsupported(const JsonFields& fields, const Family& family, bool pools) {
  if (!pools) refuse_all_but_text(fields);
  for (const char* key : {"quantization_config", "quantization"}) {
    if (const auto scheme = fields.object(key)) {
      if (is_fp8(*scheme)) continue;
      if (!family.quantisation.empty() && scheme->string("quant_method") == family.quantisation)
        continue;
      const Json* method = scheme->find("quant_method");
      fail(ErrorKind::bad_model,
           "{}: quantised checkpoints{} are not supported; give the model in f32, f16, bf16 or "
           "FP8, or as a GGUF",
           scheme->where(), method == nullptr ? "" : " of the kind " + excerpt(*method));
    }
  }
}

Architecture read_with(const Family& family, const Settings& settings) {
  settings.require_usual({nullptr, "attention.causal"}, 1, "a model that does not generate text");
  settings.require_usual({nullptr, "pooling_type"}, 0, "a model that does not generate text");
  constexpr Key kLogitCap = {"final_logit_softcapping", "final_logit_softcapping"};
  settings.require_usual({"attn_logit_softcapping", "attn_logit_softcapping"}, 0, "soft capping");
  Architecture architecture = family.read(settings);
  if (architecture.logit_cap == 0) settings.require_usual(kLogitCap, 0, "soft capping");
  architecture.family = family.model_types.front();
  if (!architecture.features.contains(Feature::experts)) {
    settings.require_usual({nullptr, "expert_count"}, 0, "a mixture of experts in this family");
  }
  return architecture;
}

Architecture read_gguf(const gguf::Parts& parts) {
  const Family& family = family_of(parts.first());
  const std::string name(parts.first().string("general.architecture").value_or(""));
  return read_with(family, Settings(parts, name));
}

}  // namespace
}  // namespace families

Architecture read_architecture(const std::filesystem::path& folder, const std::string& name) {
  refuse_adapter_in(folder);
  const std::string where = name.empty() ? folder.native() : name;
  const Json json = read_config_json(folder / "config.json");
  const JsonFields file(json, std::filesystem::path(where) / "config.json");
  const families::Family& outer = families::family_of(file, where);
  const bool pools = families::is_for_pooling(outer, folder);
  families::refuse_unsupported(file, outer, pools);
  const bool is_multimodal = file.string("model_type") != outer.model_types.front();
  const auto text = is_multimodal ? file.object("text_config") : std::nullopt;
  const families::Family& family = text && !pools && text->find("model_type") != nullptr
                                       ? families::family_of(*text, where)
                                       : outer;
  if (text) families::refuse_unsupported(*text, family, pools);

  // A null in the file is not the same as a key that is left out, so it replaces a default too.
  Json whole = parse_json(family.defaults, family.model_types.front());
  whole.update(text ? json.at("text_config") : json);
  if (file.boolean("tie_word_embeddings") == true) whole["tie_word_embeddings"] = true;
  const JsonFields fields(whole, text.value_or(file).where());
  if (pools) return families::read_for_pooling(family, fields, folder);
  return families::read_with(family, Settings(fields));
}

bool may_pool(const std::filesystem::path& folder, const std::string& name) {
  const Json json = read_config_json(folder / "config.json");
  const JsonFields file(json, std::filesystem::path(name) / "config.json");
  return families::family_of(file, name).gives != families::Family::Gives::text;
}

OpenModel open_model(const std::filesystem::path& model) {
  if (!gguf::is_model_file(model)) {
    Architecture architecture = read_architecture(model);
    const auto open = architecture.pooling ? open_pooling_checkpoint : open_safetensors;
    return {std::move(architecture), open(model)};
  }
  auto parts = std::make_unique<gguf::Parts>(model);
  Architecture architecture = families::read_gguf(*parts);
  return {std::move(architecture), std::move(parts)};
}

bool check_gguf_start(const std::filesystem::path& start, const std::string& name) {
  std::optional<gguf::File> file = gguf::File::from_start(start, name);
  if (!file) return false;
  const bool is_split = file->integer("split.count", 0, kMaxTokens).value_or(1) > 1;
  if (file->integer("split.no", 0, kMaxTokens).value_or(0) == 0) families::family_of(*file);
  const gguf::Parts part(std::move(*file));
  if (!is_split) families::read_gguf(part);
  return true;
}

}  // namespace paceline
