#include "heads/head_files.h"

#include <fmt/format.h>

#include "formats/safetensors.h"
#include "formats/size_limits.h"
#include "formats/torch_file.h"
#include "heads/head_reader.h"
#include "support/error.h"

namespace paceline {
namespace heads {
#define PACELINE_HEAD(name) \
  namespace name {          \
  HeadKind kind();          \
  }
#include "heads/list.inc"
#undef PACELINE_HEAD
}  // namespace heads

namespace {

std::optional<HeadKind> kind_of(const JsonFields& fields) {
#define PACELINE_HEAD(name) heads::name::kind(),
  const HeadKind kinds[] = {
#include "heads/list.inc"
  };
#undef PACELINE_HEAD
  for (const HeadKind& kind : kinds) {
    if (kind.recognises(fields)) return kind;
  }
  return std::nullopt;
}

TensorFile open_head_tensors(const std::filesystem::path& folder) {
  if (path_exists(folder / kWeightsFile)) return SafetensorsFile(folder / kWeightsFile);
  if (path_exists(folder / kTorchWeightsFile)) return TorchFile(folder / kTorchWeightsFile);
  fail(ErrorKind::bad_model, "{} has neither {} nor {}", folder.native(), kWeightsFile,
       kTorchWeightsFile);
}

}  // namespace

TensorView HeadTensors::require(const std::string& name,
                                const std::vector<std::int64_t>& shape) const {
  used_.insert(name);
  return file_.require(name, shape);
}

std::optional<std::vector<std::int64_t>> HeadTensors::find_integers(const std::string& name) const {
  used_.insert(name);
  return file_.find_integers(name);
}

void HeadTensors::require_all_used() const {
  std::vector<std::string> unused = file_.tensor_names();
  std::erase_if(unused, [&](const std::string& name) {
    return used_.contains(name) || name.ends_with("rotary_emb.inv_freq");
  });
  if (unused.empty()) return;
  fail(ErrorKind::bad_model,
       "{} holds {} tensors that this kind of head does not use, so it would be run wrongly: the "
       "first is {}",
       file_.name(), unused.size(), excerpt(unused.front()));
}

bool may_be_head(const std::filesystem::path& folder) {
  const Json file = read_config_json(folder / "config.json");
  const JsonFields fields(file, folder / "config.json");
  return kind_of(fields) || fields.integer("num_hidden_layers", 1, kMaxCount) == 1;
}

std::optional<HeadFiles> open_head(const std::filesystem::path& model, const Architecture& target) {
  if (!path_exists(model / "config.json") || !may_be_head(model)) return std::nullopt;
  const Json file = read_config_json(model / "config.json");
  const JsonFields fields(file, model / "config.json");
  const std::optional<HeadKind> kind = kind_of(fields);
  if (!kind && path_exists(model / kShardIndexFile)) return std::nullopt;
  HeadFiles head{.tensors = HeadTensors(open_head_tensors(model))};
  // An EAGLE's config may be that of a Llama with one layer.
  if (!kind && !head.tensors.contains("fc.weight")) return std::nullopt;

  const HeadReader reader{model, file, fields, target, head};
  kind.value_or(heads::eagle3::kind()).read(reader);
  if (head.tokens.empty()) fail(ErrorKind::bad_model, "{} has no tokens to guess", model.native());
  return head;
}

}  // namespace paceline
