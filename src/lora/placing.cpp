#include "lora/placing.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/error.h"

namespace paceline {
namespace {

/// All of a matrix's layouts give the same outputs, so any whose names the adapter uses will do.
const TensorSpecs* adapted_layout(const MatrixSpec& matrix, const PeftAdapter& adapter) {
  if (!matrix.adaptable) return nullptr;
  for (const TensorSpecs& layout : matrix.layouts) {
    for (const TensorSpec& tensor : layout) {
      if (adapter.modules.contains(tensor.adapted_as)) return &layout;
    }
  }
  return nullptr;
}

/// The row of the whole tensor that is row `row` of its slice.
std::int64_t unsliced(const RowSlice& slice, std::int64_t row) {
  return slice.period == 0 ? row
                           : row / slice.count * slice.period + slice.first + row % slice.count;
}

/// The modules of one matrix as one product: their `down`s stacked, and each one's `up` beside its
/// own outputs.
LowRankFactors join(const TensorSpecs& layout, const PeftAdapter& adapter) {
  LowRankFactors factors;
  std::map<std::string, int> first_terms;
  std::size_t outputs = 0;
  for (const TensorSpec& tensor : layout) {
    outputs += tensor.rows();
    const auto module = adapter.modules.find(tensor.adapted_as);
    if (module == adapter.modules.end()) continue;
    if (!first_terms.try_emplace(tensor.adapted_as, factors.rank).second) continue;
    const std::size_t count = module->second.rank() * tensor.shape[1];
    factors.down.resize(factors.down.size() + count);
    read_floats(module->second.down, 0, count, &factors.down[factors.down.size() - count]);
    factors.rank += module->second.rank();
  }

  factors.up.resize(outputs * factors.rank);
  std::size_t first_output = 0;
  for (const TensorSpec& tensor : layout) {
    const auto found = adapter.modules.find(tensor.adapted_as);
    for (std::int64_t row = 0; found != adapter.modules.end() && row < tensor.rows(); ++row) {
      const auto& [name, module] = *found;
      const std::span terms(&factors.up[(first_output + row) * factors.rank + first_terms[name]],
                            module.rank());
      read_floats(module.up, unsliced(tensor.slice, row) * terms.size(), terms.size(),
                  terms.data());
      for (float& term : terms) term *= module.scale;
    }
    first_output += tensor.rows();
  }

  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(factors.down, is_finite) ||
      !std::ranges::all_of(factors.up, is_finite)) {
    fail(ErrorKind::bad_model, "{} has NaN or infinity among its values for {}", adapter.folder,
         first_terms.begin()->first);
  }
  return factors;
}

}  // namespace

void check_fit(const Backend& backend, const Architecture& architecture,
               const PeftAdapter& adapter) {
  if (!backend.has(Feature::adapters)) {
    fail(ErrorKind::bad_model, "{} needs what this back end ({}) lacks: {}. It runs on the CPU",
         adapter.folder, backend.description(), describe(Feature::adapters));
  }
  std::set<std::string> placed = architecture.ignored;
  for (const MatrixSpec& matrix : architecture.matrices) {
    const TensorSpecs* layout = adapted_layout(matrix, adapter);
    if (layout == nullptr) continue;
    for (const TensorSpec& tensor : *layout) {
      const auto found = adapter.modules.find(tensor.adapted_as);
      if (found == adapter.modules.end()) continue;
      const auto& [name, module] = *found;
      placed.insert(name);
      if (module.up.shape[0] == tensor.shape[0] && module.down.shape[1] == tensor.shape[1])
        continue;
      fail(ErrorKind::bad_model,
           "{} is for another model: it adapts {} as [{}, {}], but here that is [{}, {}]",
           adapter.folder, name, module.up.shape[0], module.down.shape[1], tensor.shape[0],
           tensor.shape[1]);
    }
  }
  for (const auto& [name, module] : adapter.modules) {
    if (placed.contains(name)) continue;
    fail(ErrorKind::bad_model,
         "{} adapts {}, which this {} model{} lacks or cannot adapt; if the adapter is for this "
         "model, merge the two",
         adapter.folder, name, architecture.family, architecture.is_gguf ? " in GGUF" : "");
  }
}

std::vector<std::unique_ptr<LowRank>> load_low_ranks(Backend& backend, const Weights& weights,
                                                     const PeftAdapter& adapter) {
  std::size_t most_bytes = 0;
  for (const auto& [name, module] : adapter.modules) {
    most_bytes += sizeof(float) * module.rank() * (module.up.shape[0] + module.down.shape[1]);
  }
  if (const std::size_t available = backend.available_bytes(); most_bytes > available) {
    fail(ErrorKind::device, "{} needs up to {} MiB, but only {} MiB are free", adapter.folder,
         most_bytes >> 20, available >> 20);
  }
  std::vector<std::unique_ptr<LowRank>> low_ranks(weights.matrices.size());
  for (std::size_t index = 0; index < low_ranks.size(); ++index) {
    const TensorSpecs* layout = adapted_layout(weights.architecture.matrices[index], adapter);
    if (layout == nullptr) continue;
    low_ranks[index] =
        backend.load_low_rank(*weights.matrices[index].front(), join(*layout, adapter));
  }
  adapter.tensors->mapping().require_intact();
  return low_ranks;
}

}  // namespace paceline
