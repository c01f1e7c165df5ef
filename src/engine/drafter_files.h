#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "draft/drafters.h"
#include "engine/sizing.h"
#include "heads/head_files.h"
#include "model/feature_taps.h"
#include "text/vocabulary.h"

namespace paceline {

/// Takes the files, so that they are unmapped as soon as they are packed.
std::shared_ptr<const Weights> pack_weights(Backend& backend, OpenModel files, WeightType type,
                                            const Reporter& reporter);

/// The drafters that the options name, on their way from files to a DrafterSet. Its functions are
/// called in this order.
class DrafterFiles {
 public:
  explicit DrafterFiles(const EngineOptions& options);
  /// Once they are open, "auto" has given way to what it stands for.
  const std::vector<std::string>& names() const { return names_; }

  /// Refuses any that was not made for such a target.
  void open(const OpenModel& model, const Vocabulary& vocabulary);
  /// Loads the weights that are as large as a model's, so that what memory is left can be measured.
  void pack(Backend& backend, const OpenModel& target);
  /// Adds what the drafters need for each block of the target's pool.
  void count_into(PoolMemory& memory, const Outline& target) const;

  struct Target {
    const Weights& weights;
    const Tuning& tuning;
    const ModelLimits& limits;
    std::size_t block_bytes;
  };

  /// Adds to `features` the stores that the target has to fill.
  DrafterSet make(Backend& backend, const Target& target, FeatureStores& features);

 private:
  struct DraftModel {
    OpenModel files;
    WeightType type;
    std::shared_ptr<const Weights> weights;
  };

  void open_draft_model(const std::string& name, const Architecture& target,
                        const Vocabulary& vocabulary);

  const EngineOptions& options_;
  std::vector<std::string> names_;
  std::vector<DraftModel> models_;
  std::vector<HeadFiles> heads_;
  bool wants_mtp_ = false;
  std::optional<OpenModel> mtp_file_;  ///< If it is not in the target's.
  std::shared_ptr<const Weights> mtp_;
  std::filesystem::path recording_;  ///< The folder of `record:`, if that is listed.
  std::shared_ptr<FeatureStore> recorded_features_;
};

}  // namespace paceline
