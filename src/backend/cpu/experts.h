#pragma once

#include <vector>

#include "backend/cpu/projection.h"

namespace paceline::cpu {

/// Runs a mixture of experts.
///
/// Each choice of an expert by a row gets a *place* among the working rows, with one expert's
/// places together, so that an expert is one projection and its weights are read once. All the
/// experts' projections then share each round of tasks. Experts that one row alone chose share its
/// rounded form, so a single stream waits for other threads only in the products.
class ExpertMixer {
 public:
  ExpertMixer(const Kernels& kernels, ThreadPool& threads, Scratch& tiles)
      : kernels_(kernels), threads_(threads), tiles_(tiles) {}

  void mix(const ExpertMix& mix);

 private:
  /// The places of one expert that was chosen, and where its tasks start in the round's.
  struct Group {
    int first_place;
    int places;
    int first_tile;
    int first_product;
    ProjectionTasks tasks;
  };

  /// A row, rounded for experts of one format.
  struct LoneTile {
    const MatrixKernels* format = nullptr;
    std::byte* tile = nullptr;
  };

  void assign_places(const ExpertMix& mix, int chosen);
  /// `projection` lacks its weights and rows. With `gather`, its input is first copied from there.
  void project_all(const Bank& experts, Projection projection, const Rows* gather);
  /// The tile in which an earlier expert has `row` alone, or else `own`.
  std::byte* tile_for(int row, const Matrix& expert, std::byte* own);
  void prepare(int index, const CpuRows& input, const Rows* gather) const;
  /// The group whose tasks, by the given count, include `task`.
  const Group& group_of(int task, int Group::*first) const;

  const Kernels& kernels_;
  ThreadPool& threads_;
  Scratch& tiles_;
  // These grow to the largest batch, and then stay.
  std::vector<int> places_;  ///< Of the choices: row by row, and by expert within a row.
  std::vector<int> ends_;    ///< Where each expert's places end.
  std::vector<int> row_at_place_;
  std::vector<LoneTile> lone_tiles_;  ///< By row.
  std::vector<Group> groups_;
};

}  // namespace paceline::cpu
