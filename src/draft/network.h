#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "draft/drafter.h"
#include "draft/guess_tree.h"
#include "heads/head.h"
#include "model/feature_store.h"

namespace paceline {

/// A draft model or a head, as its drafter sees it: something that ranks the tokens that may follow
/// a node of a tree, for many trees in one pass. It may fall behind on a sequence, and catch up.
class Network {
 public:
  struct Limits {
    int width;  ///< Branches of one sequence in a pass.
    int tips;   ///< Tips of all sequences in a pass.
    int depth;  ///< Passes in a step.
    /// Tips along one branch in a pass, each the child of the one before. If it is more than 1,
    /// `width` is 1.
    int chain = 1;
    bool drafts_blocks = false;  ///< Whether the roots' pass does the work of all the later ones.
  };

  /// For the notice that it is nearly always wrong.
  struct Diagnosis {
    std::string_view name;
    std::string_view likely_cause;
  };

  struct Tip {
    const SequenceView* sequence;
    const GuessTree* tree;
    int node;
  };

  /// Takes the index of a tip and the best tokens after it. It may add to the trees.
  using Listener = FunctionRef<void(int, std::span<const RankedToken>)>;

  virtual ~Network() = default;

  virtual Limits limits() const = 0;
  virtual Diagnosis diagnosis() const = 0;
  /// Starts a step. Returns how many rows the sequence's first pass would take, or nothing if it
  /// cannot be served now.
  virtual std::optional<int> follow(const SequenceView& sequence) = 0;
  /// After `follow`, computes so many of those rows, but never the last.
  virtual void catch_up(const SequenceView& sequence, int rows) = 0;
  /// A step's first tip of a sequence is its root, and later ones are children of those before. A
  /// sequence's tips are neighbours. Those for which there is no memory are passed over.
  virtual void expand(std::span<const Tip> tips, int count, Listener listener) = 0;
  virtual void release(SequenceId sequence) = 0;
};

/// A smaller model with the target's token ids. It follows one branch, many nodes a pass.
std::unique_ptr<Network> make_model_network(std::unique_ptr<Model> model);

/// A head, and the features that the target stores for it. It follows several branches at once,
/// which is EAGLE's dynamic tree, and ReDrafter's beam search with the beams' prefixes merged.
std::unique_ptr<Network> make_head_network(std::unique_ptr<Head> head,
                                           std::shared_ptr<const FeatureStore> features);

}  // namespace paceline
