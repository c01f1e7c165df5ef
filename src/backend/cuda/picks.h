#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/kernels.h"
#include "backend/cuda/memory.h"

namespace paceline::cuda {

/// Draws' answers gather on the device, where later passes can use them, until one read-back.
class DevicePicks : public Picks {
 public:
  explicit DevicePicks(Stream& stream) : stream_(stream) {}

  void draw(RowsView logits, std::span<const Draw> draws);
  std::span<const Pick> read();
  const PickRecord* records() const { return records_.data<PickRecord>(); }

 private:
  void launch(RowsView logits, std::span<const Draw> draws);
  void grow(Buffer& buffer, std::size_t bytes);

  Stream& stream_;
  Buffer records_;
  Buffer tops_;
  Buffer edited_;
  Buffer questions_;  ///< One launch's jobs, then their edits.

  std::vector<int> first_top_;  ///< For each pick not yet read.
  int top_count_ = 0;
  std::vector<std::byte> host_questions_;
  std::vector<PickRecord> host_records_;
  std::vector<RankedToken> host_tops_;
  std::vector<Pick> picks_;
};

}  // namespace paceline::cuda
