#pragma once

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

class LowRankRows;

/// About a microsecond of preparing, which is what handing a task to another thread costs.
inline constexpr int kBlocksPerTask = 256;

/// A projection cut into tasks: first to round its input rows, a tile at a time, and then to
/// multiply them by a panel at a time.
class ProjectionTasks {
 public:
  /// It takes `projection.rows` rows from `first_row` on, and rounds them into `tiles`.
  ProjectionTasks(const Projection& projection, int first_row, std::byte* tiles);

  /// What `tiles` must hold.
  static std::size_t tiles_bytes(const Matrix& weights, int rows);

  /// Makes it read and write from these columns on.
  void shift_columns(int input, int output) {
    input_column_ = input;
    output_column_ = output;
  }

  int tile_rows() const { return tile_rows_; }
  int tiles() const { return divide_up(projection_.rows, tile_rows_); }
  /// A tile may be shared among several threads, as parts.
  void prepare(int tile, int part = 0, int parts = 1) const;

  /// Cuts the rows into smaller groups, if there would be too few products to share evenly.
  void share_among(int threads);
  int products() const;
  void multiply(int product, const LowRankRows* adapted = nullptr) const;

 private:
  Projection projection_;
  int first_row_;
  int input_column_ = 0;
  int output_column_ = 0;
  std::byte* tiles_;
  int tile_rows_;
  std::size_t tile_bytes_;
  int groups_;  ///< Of rows. A product is one group and one panel.
};

/// Rounds the input rows into `scratch` once, and then shares the panels among the threads.
void project(const Projection& projection, ThreadPool& threads, Scratch& scratch,
             LowRankRows& adapted);

}  // namespace paceline::cpu
