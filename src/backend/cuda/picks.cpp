#include "backend/cuda/picks.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backend/cuda/status.h"

namespace paceline::cuda {
namespace {

/// About one for each multiprocessor. It bounds the room for edited logits.
constexpr std::size_t kDrawsAtOnce = 128;

bool needs_edited_row(const Draw& draw) {
  return draw.kind == Draw::Kind::rank || (draw.kind == Draw::Kind::sample && !draw.edits.empty());
}

int top_count_of(const Draw& draw) { return std::clamp(draw.top_count, 0, kMaxTopTokens); }

}  // namespace

void DevicePicks::draw(RowsView logits, std::span<const Draw> draws) {
  for (std::size_t first = 0; first < draws.size(); first += kDrawsAtOnce) {
    launch(logits, draws.subspan(first, std::min(kDrawsAtOnce, draws.size() - first)));
  }
}

void DevicePicks::launch(RowsView logits, std::span<const Draw> draws) {
  std::size_t tops = top_count_;
  std::size_t edited_rows = 0;
  std::size_t edits_at = draws.size() * sizeof(DrawJob);
  std::size_t question_bytes = edits_at;
  for (const Draw& draw : draws) {
    tops += top_count_of(draw);
    edited_rows += needs_edited_row(draw) ? 1 : 0;
    question_bytes += draw.edits.size_bytes();
  }
  grow(records_, (first_top_.size() + draws.size()) * sizeof(PickRecord));
  grow(tops_, tops * sizeof(RankedToken));
  grow(edited_, edited_rows * logits.stride() * sizeof(float));
  grow(questions_, question_bytes);

  host_questions_.resize(question_bytes);
  auto* edited = edited_.data<float>();
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const Draw& draw = draws[i];
    const DrawJob job{.kind = draw.kind,
                      .want_logprobs = draw.want_logprobs,
                      .logits = logits.row(draw.logit_row),
                      .edits = reinterpret_cast<const LogitEdit*>(questions_.data() + edits_at),
                      .edit_count = static_cast<int>(draw.edits.size()),
                      .edited = needs_edited_row(draw)
                                    ? std::exchange(edited, edited + logits.stride())
                                    : nullptr,
                      .repetition_penalty = draw.repetition_penalty,
                      .filter = draw.filter,
                      .noise_stream = noise_stream(draw.noise),
                      .token = draw.token,
                      .top_count = top_count_of(draw),
                      .top = tops_.data<RankedToken>() + top_count_,
                      .pick = records_.data<PickRecord>() + first_top_.size()};
    std::memcpy(&host_questions_[i * sizeof job], &job, sizeof job);
    std::ranges::copy(std::as_bytes(draw.edits), host_questions_.data() + edits_at);
    edits_at += draw.edits.size_bytes();
    first_top_.push_back(top_count_);
    top_count_ += job.top_count;
  }
  stream_.upload(questions_.data(), host_questions_);
  cuda::draw(stream_.get(), questions_.data<DrawJob>(), static_cast<int>(draws.size()),
             logits.width);
}

/// Keeps the contents.
void DevicePicks::grow(Buffer& buffer, std::size_t bytes) {
  constexpr std::size_t kLeastBytes = 1 << 14;
  if (bytes <= buffer.size()) return;
  Buffer larger(std::max(std::bit_ceil(bytes), kLeastBytes));
  stream_.clear(larger);
  if (buffer.size() > 0) {
    check(cudaMemcpyAsync(larger.data(), buffer.data(), buffer.size(), cudaMemcpyDeviceToDevice,
                          stream_.get()),
          "moving picks");
    stream_.wait();
  }
  buffer = std::move(larger);
}

std::span<const Pick> DevicePicks::read() {
  host_records_.resize(first_top_.size());
  host_tops_.resize(std::exchange(top_count_, 0));
  picks_.clear();
  for (const int first : first_top_)
    picks_.push_back({.top = std::span(host_tops_).subspan(first)});
  first_top_.clear();

  stream_.download(std::as_writable_bytes(std::span(host_records_)), records_.data());
  stream_.download(std::as_writable_bytes(std::span(host_tops_)), tops_.data());
  stream_.wait();
  for (std::size_t i = 0; i < picks_.size(); ++i) {
    const PickRecord& record = host_records_[i];
    picks_[i] = {.failed = record.failed != 0,
                 .token = record.token,
                 .logprob = record.logprob,
                 .top = picks_[i].top.first(record.top_count)};
  }
  return picks_;
}

}  // namespace paceline::cuda
