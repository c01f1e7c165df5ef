#include "heads/head_layers.h"

#include <algorithm>
#include <utility>

namespace paceline {

std::vector<float> HeadLoader::floats(const std::string& name, int size) const {
  const TensorView stored = parts_.files.tensors.require(name, {size});
  std::vector<float> values(size);
  read_floats(stored, 0, size, values.data());
  return values;
}

std::unique_ptr<Vector> HeadLoader::vector(const std::string& name, int size) const {
  return parts_.backend.load_vector(floats(name, size));
}

std::unique_ptr<Matrix> HeadLoader::matrix(const std::vector<TensorView>& tensors,
                                           Fusion fusion) const {
  return parts_.backend.load_matrix(tensors, fusion, parts_.type);
}

TensorView HeadLoader::columns(const TensorView& matrix, int first, int count) {
  std::vector<std::byte>& copy = copies_.emplace_back();
  for (std::int64_t row = 0; row < matrix.shape[0]; ++row) {
    const std::byte* start = matrix.row(row) + stored_bytes(matrix.type, first);
    copy.insert(copy.end(), start, start + stored_bytes(matrix.type, count));
  }
  return {matrix.type, {matrix.shape[0], count}, copy.data()};
}

TensorView HeadLoader::rows(const TensorView& matrix, std::span<const TokenId> indices) {
  std::vector<std::byte>& copy = copies_.emplace_back();
  const std::size_t row_bytes = stored_bytes(matrix.type, matrix.shape[1]);
  copy.reserve(indices.size() * row_bytes);
  for (const TokenId row : indices)
    copy.insert(copy.end(), matrix.row(row), matrix.row(row) + row_bytes);
  return {matrix.type, {std::ssize(indices), matrix.shape[1]}, copy.data()};
}

Dense::Dense(Backend& backend, const TensorView& weights, WeightType type, int rows,
             std::unique_ptr<Vector> bias)
    : backend_(backend),
      weights_(backend.load_matrix({&weights, 1}, Fusion::stacked, type)),
      bias_(std::move(bias)),
      input_(backend.make_rows(rows, static_cast<int>(weights.shape[1]))),
      output_(backend.make_rows(rows, static_cast<int>(weights.shape[0]))),
      pass_(backend.make_pass({rows, 1})),
      no_picks_(backend.make_picks()) {}

void Dense::run(const Batch& batch, std::span<const float> input) {
  backend_.write_rows(*input_, input);
  backend_.run(*pass_, batch, *no_picks_, [&] {
    backend_.project(*pass_, {.input = input_.get(),
                              .weights = weights_.get(),
                              .output = output_.get(),
                              .rows = batch.row_count(),
                              .bias = bias_.get()});
  });
}

void Dense::apply(const Batch& batch, std::span<const float> input, std::span<float> output) {
  run(batch, input);
  backend_.read_rows(*output_, output);
}

std::span<const Pick> HeadRanker::rank(const Rows& logits, int rows, int count,
                                       std::span<const TokenId> tokens) {
  draws_.clear();
  for (int row = 0; row < rows; ++row)
    draws_.push_back({.logit_row = row, .want_logprobs = true, .top_count = count});
  backend_.draw(logits, draws_, *picks_);

  renamed_picks_.clear();
  renamed_tokens_.resize(draws_.size() * count);
  RankedToken* next = renamed_tokens_.data();
  for (const Pick& pick : backend_.read(*picks_)) {
    renamed_picks_.push_back({.failed = pick.failed, .top = {next, pick.top.size()}});
    for (const RankedToken& ranked : pick.top) *next++ = {tokens[ranked.token], ranked.logprob};
  }
  return renamed_picks_;
}

}  // namespace paceline
