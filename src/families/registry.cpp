#include "families/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "families/family.h"
#include "formats/gguf/parts.h"
#include "formats/json_fields.h"
#include "formats/peft_files.h"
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

const Family& family_of(const JsonFields& fields) {
  const std::string type = fields.string("model_type").value_or("");
  std::vector<std::string_view> names;
  for (const Family& family : all()) {
    if (std::ranges::count(family.model_types, type) > 0) return family;
    names.insert(names.end(), family.model_types.begin(), family.model_types.end());
  }
  std::ranges::sort(names);
  fields.refuse("model_type", fmt::format("one of {}", fmt::join(names, ", ")));
}

const Family& family_of(const gguf::File& file) {
  const char* const key = "general.architecture";
  std::vector<std::string_view> names;
  for (const Family& family : all()) {
    if (family.gguf_architecture.empty()) continue;
    if (file.string(key) == family.gguf_architecture) return family;
    names.push_back(family.gguf_architecture);
  }
  file.refuse(key, fmt::format("a supported architecture ({})", fmt::join(names, ", ")));
}

void refuse_unsupported(const JsonFields& fields, const Family& family) {
  if (const Json* classes = fields.find("architectures")) {
    const auto generates_text = [](const Json& item) {
      const std::string name = item.is_string() ? item.get<std::string>() : "";
      return name.ends_with("ForCausalLM") || name.ends_with("ForConditionalGeneration");
    };
    if (!classes->empty() && std::none_of(classes->begin(), classes->end(), generates_text)) {
      fields.refuse("architectures", "a model that generates text, such as LlamaForCausalLM");
    }
  }
  for (const char* key : {"quantization_config", "quantization"}) {
    if (const auto scheme = fields.object(key)) {
      if (!family.quantisation.empty() && scheme->string("quant_method") == family.quantisation)
        continue;
      const Json* method = scheme->find("quant_method");
      fail(ErrorKind::bad_model,
           "{}: quantised checkpoints{} are not supported; give the model in f32, f16 or bf16",
           scheme->where(), method == nullptr ? "" : " of the kind " + excerpt(*method));
    }
  }
  // "vision" concerns only images.
  const Json* both_ways = fields.find("use_bidirectional_attention");
  if (both_ways != nullptr && *both_ways != false && *both_ways != "vision") {
    fields.refuse("use_bidirectional_attention", "false");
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

}  // namespace
}  // namespace families

Architecture read_architecture(const std::filesystem::path& folder) {
  refuse_adapter_in(folder);
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json_file(path);
  const JsonFields file(json, path);
  const families::Family& family = families::family_of(file);
  families::refuse_unsupported(file, family);
  const bool is_multimodal = file.string("model_type") != family.model_types.front();
  const auto text = is_multimodal ? file.object("text_config") : std::nullopt;
  if (text) families::refuse_unsupported(*text, family);

  // A null in the file is not the same as a key that is left out, so it replaces a default too.
  Json whole = parse_json(family.defaults, family.model_types.front());
  whole.update(text ? json.at("text_config") : json);
  const JsonFields fields(whole, text.value_or(file).where());
  return families::read_with(family, Settings(fields));
}

OpenModel open_model(const std::filesystem::path& model) {
  if (!gguf::is_model_file(model)) return {read_architecture(model), open_safetensors(model)};
  auto parts = std::make_unique<gguf::Parts>(model);
  const families::Family& family = families::family_of(parts->first());
  Architecture architecture =
      families::read_with(family, Settings(*parts, std::string(family.gguf_architecture)));
  return {std::move(architecture), std::move(parts)};
}

void check_gguf_family(const std::filesystem::path& first_part) {
  families::family_of(gguf::File(first_part));
}

}  // namespace paceline
