#include "heads/head_layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/rope.h"
#include "support/error.h"

namespace paceline {

void require_host_cache(const HeadParts& parts, std::string_view kind) {
  if (parts.backend.has(Feature::host_cache)) return;
  fail(ErrorKind::bad_model, "{} needs what this back end ({}) lacks: {}. It runs on the CPU", kind,
       parts.backend.description(), describe(Feature::host_cache));
}

bool has_guesses(const Batch& batch) {
  return std::ranges::any_of(batch.sequences(),
                             [](const Batch::Sequence& one) { return one.draft_rows > 0; });
}

std::span<const BlockId> table_of(const Batch& batch, const Batch::Row& row) {
  const Batch::Sequence& sequence = batch.sequences()[row.sequence];
  return batch.blocks().subspan(sequence.first_block, divide_up(sequence.length(), kBlockTokens));
}

float usual_scale(const AttentionSpec& spec) {
  return 1 / std::sqrt(static_cast<float>(spec.head_size));
}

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

std::unique_ptr<Matrix> HeadLoader::precise_matrix(const TensorView& tensor) const {
  return parts_.backend.load_matrix({&tensor, 1}, Fusion::stacked, at_least_q8(parts_.type));
}

std::unique_ptr<Vector> HeadLoader::optional_vector(const std::string& name, int size) const {
  return parts_.files.tensors.contains(name) ? vector(name, size) : nullptr;
}

std::unique_ptr<Vector> HeadLoader::bias(const std::vector<Module>& modules) const {
  std::vector<float> joined;
  bool any = false;
  for (const auto& [name, outputs] : modules) {
    const bool exists = parts_.files.tensors.contains(name + ".bias");
    const auto own = exists ? floats(name + ".bias", outputs) : std::vector<float>(outputs);
    joined.insert(joined.end(), own.begin(), own.end());
    any |= exists;
  }
  return any ? parts_.backend.load_vector(joined) : nullptr;
}

Affine HeadLoader::affine(const std::vector<Module>& modules, int inputs, Fusion fusion) const {
  std::vector<TensorView> tensors;
  tensors.reserve(modules.size());
  for (const auto& [name, outputs] : modules)
    tensors.push_back(parts_.files.tensors.require(name + ".weight", {outputs, inputs}));
  return {matrix(tensors, fusion), bias(modules)};
}

HeadMlp HeadLoader::mlp(const std::string& prefix, int width, const MlpSpec& spec) const {
  return {affine({{prefix + "gate_proj", spec.size}, {prefix + "up_proj", spec.size}}, width,
                 Fusion::gated),
          affine({{prefix + "down_proj", width}}, spec.size), spec.gate};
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

void Dense::apply(const Batch& batch, std::span<const float> input, std::span<float> output) {
  backend_.write_rows(*input_, input);
  backend_.run(*pass_, batch, *no_picks_, [&] {
    backend_.project(*pass_, {.input = input_.get(),
                              .weights = weights_.get(),
                              .output = output_.get(),
                              .rows = batch.row_count(),
                              .bias = bias_.get()});
  });
  backend_.read_rows(*output_, output);
}

Dense feature_projection(const HeadParts& parts, int width) {
  const auto inputs =
      std::ssize(parts.files.feature_layers) * parts.target.architecture.hidden_size;
  const TensorView weights = parts.files.tensors.require("fc.weight", {width, inputs});
  return {parts.backend, weights, at_least_q8(parts.type), parts.limits.rows,
          HeadLoader(parts).bias({{"fc", width}})};
}

void HeadSteps::run(const Batch& batch, Name name, FunctionRef<void()> operations) {
  std::unique_ptr<Pass>& pass = passes_[{name.purpose, name.index}];
  if (!pass) pass = backend_.make_pass(limits_);
  pass_ = pass.get();
  backend_.run(*pass_, batch, *no_picks_, operations);
}

void HeadSteps::project(const Rows& input, const Vector* norm, const Matrix& weights, Rows& output,
                        int rows, bool accumulate, const Vector* bias) const {
  backend_.project(*pass_, {&input, norm, epsilon_, &weights, &output, accumulate, rows, bias});
}

void HeadSteps::project(const Rows& input, const Vector* norm, const Affine& affine, Rows& output,
                        int rows, bool accumulate) const {
  project(input, norm, *affine.weights, output, rows, accumulate, affine.bias.get());
}

void HeadSteps::widen(const Rows& input, const Vector* norm, const HeadMlp& mlp, Rows& output,
                      int rows) const {
  backend_.project(*pass_, {&input, norm, epsilon_, mlp.gate_up.weights.get(), &output, false, rows,
                            mlp.gate_up.bias.get(), mlp.gate});
}

void HeadSteps::scale(Rows& values, const Vector* norm, float factor, int rows) const {
  backend_.scale(*pass_, {&values, norm, epsilon_, factor, &values, false, rows});
}

void HeadSteps::add_normed(const Rows& input, const Vector& norm, Rows& sum, int rows) const {
  backend_.scale(*pass_, {&input, &norm, epsilon_, 1, &sum, kAdd, rows});
}

HeadRotations::HeadRotations(Backend& backend, const RopeConfig& rope, int context, int rows)
    : backend_(backend),
      magnitude_(static_cast<float>(rope.magnitude)),
      frequencies_(backend.load_vector(rope_frequencies(rope, context))),
      rows_(backend.make_rows(rows, rope.size)) {}

void HeadRotations::compute(const HeadSteps& steps, int rows) {
  backend_.rotations(steps.pass(), *frequencies_, *rows_);
  if (magnitude_ != 1) steps.scale(*rows_, nullptr, magnitude_, rows);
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
