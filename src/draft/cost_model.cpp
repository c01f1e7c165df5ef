#include "draft/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace paceline {
namespace {

constexpr double kUnseenPassSeconds = 0.02;
/// A larger pass says too little about a pass of one row, which is the prior's unit.
constexpr int kRowsOfASmallPass = 16;

// Of a timing's relative error.
constexpr double kUsualNoise = 0.08;
constexpr double kLeastNoise = 0.03;
constexpr double kMostNoise = 0.5;
constexpr double kNoiseGain = 0.05;
/// The part of an error's square that stays, as a change in the machine's pace.
constexpr double kDriftShare = 0.15;
/// How much of its first doubt returns to the curve with each pass.
constexpr double kForgetting = 0.0005;
/// In standard deviations.
constexpr double kOptimism = 0.5;

constexpr double squared(double value) { return value * value; }

template <class Values>
double dot(const Values& left, const Values& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

/// With 16 rows, an expert takes longer to multiply than to read.
int least_prompt_rows_of(const ExpertReads& experts) {
  return experts.chosen > 0 ? std::clamp(static_cast<int>(16 / experts.chosen), 64, 256) : 64;
}

}  // namespace

PassSize size_of(const Batch& batch) {
  PassSize size{.rows = batch.row_count(), .logit_rows = batch.logit_count()};
  for (const Batch::Row& row : batch.rows()) size.attended += row.position + 1;
  for (const Batch::Sequence& sequence : batch.sequences()) size.cached += sequence.length();
  return size;
}

CostModel::CostModel(const ExpertReads& experts)
    : chosen_share_(experts.chosen),
      prior_(prior_of(experts)),
      belief_(prior_),
      noise_(squared(kUsualNoise)),
      least_prompt_rows_(least_prompt_rows_of(experts)) {
  for (double& weight : belief_.weights) weight *= kUnseenPassSeconds;
  belief_.covariance = {};
}

CostModel::Belief CostModel::prior_of(const ExpertReads& experts) {
  Belief prior;
  const auto expect = [&](int term, double weight, double spread) {
    prior.weights[term] = weight;
    prior.covariance[term][term] = squared(spread);
  };
  expect(kFirstRow, 1, 0.3);
  // Neighbouring tokens share more experts than chance would have them.
  expect(kExperts, 0.7 * experts.passes, 0.25 * experts.passes);
  expect(kLogitRows, 0.002, 0.004);
  expect(kAttended, 1e-5, 3e-5);
  expect(kCached, 1e-4, 2e-4);

  // Slopes are like each other, and most like their neighbours. The first rows are the cheapest.
  const auto exposure = [](int knot) { return knot < 4 ? 0.4 : 1; };
  for (int i = 0; i < std::ssize(kKnots); ++i) {
    const int knot = kKnots[i];
    const double stair = knot % 16 == 0 ? 0.2 : knot % 4 == 0 ? 0.08 : 0.04;
    const bool is_one_row = i + 1 < std::ssize(kKnots) && kKnots[i + 1] == knot + 1;
    expect(kFirstSpan + i, 0.03 * exposure(knot), is_one_row ? stair : 0);
    for (int j = 0; j < std::ssize(kKnots); ++j) {
      const double nearness = 1.0 * std::min(knot, kKnots[j]) / std::max(knot, kKnots[j]);
      prior.covariance[kFirstSpan + i][kFirstSpan + j] +=
          exposure(knot) * exposure(kKnots[j]) * squared(0.04) * (1 + squared(nearness));
    }
  }
  return prior;
}

CostModel::Terms CostModel::terms_of(const PassSize& size) const {
  Terms terms{};
  terms[kFirstRow] = 1;
  if (chosen_share_ > 0 && size.rows > 1)
    terms[kExperts] = 1 - chosen_share_ - std::pow(1 - chosen_share_, size.rows);
  terms[kLogitRows] = size.logit_rows;
  terms[kAttended] = static_cast<double>(size.attended);
  terms[kCached] = static_cast<double>(size.cached);
  for (int i = 0; i < std::ssize(kKnots) && kKnots[i] < size.rows; ++i) {
    const int end = i + 1 < std::ssize(kKnots) ? kKnots[i + 1] : size.rows;
    terms[kFirstSpan + i] = std::min(end, size.rows) - kKnots[i];
  }
  return terms;
}

double CostModel::seconds(const PassSize& size) const {
  return dot(terms_of(size), belief_.weights);
}

double CostModel::hoped_extra_seconds(const PassSize& size, const PassSize& grown) const {
  Terms growth = terms_of(grown);
  std::ranges::transform(growth, terms_of(size), growth.begin(), std::minus{});
  double variance = 0;
  for (int i = 0; i < kTerms; ++i) {
    if (growth[i] != 0) variance += growth[i] * dot(belief_.covariance[i], growth);
  }
  const double likeliest = dot(growth, belief_.weights);
  return std::max(likeliest / 2, likeliest - kOptimism * std::sqrt(std::max(variance, 0.0)));
}

void CostModel::observe(const PassSize& size, double measured) {
  if (!(measured > 0)) return;
  const bool is_first = largest_.seconds == 0;
  if (is_first || (smallest_.rows > kRowsOfASmallPass && 2 * size.rows < smallest_.rows))
    start_from({size, measured});
  if (size.rows < smallest_.rows) smallest_ = size;
  if (2 * size.rows >= largest_.size.rows) largest_ = {size, measured};

  const double expected = seconds(size);
  const double error = measured / expected - 1;
  // A pass that was interrupted is a surprise that the next one does not repeat.
  const double unrepeated = std::min(std::abs(error), std::abs(error - last_error_));
  last_error_ = error;
  let_time_pass();
  correct(terms_of(size), measured, unrepeated * expected);
  const double square = std::clamp(squared(error), squared(kLeastNoise), squared(kMostNoise));
  noise_ += kNoiseGain * (std::min(square, 9 * noise_) - noise_);
}

void CostModel::start_from(const Observation& first) {
  smallest_ = first.size;
  const double unit = first.seconds / dot(terms_of(first.size), prior_.weights);
  for (int i = 0; i < kTerms; ++i) {
    belief_.weights[i] = unit * prior_.weights[i];
    for (int j = 0; j < kTerms; ++j) {
      belief_.covariance[i][j] =
          squared(unit) * (prior_.covariance[i][j] + prior_.weights[i] * prior_.weights[j]);
    }
  }
  if (largest_.seconds > 0) correct(terms_of(largest_.size), largest_.seconds, 0);
}

void CostModel::let_time_pass() {
  const Terms smallest = terms_of(smallest_);
  const double unit = dot(smallest, belief_.weights) / dot(smallest, prior_.weights);
  for (int i = 0; i < kTerms; ++i) {
    for (int j = 0; j < kTerms; ++j) {
      double& covariance = belief_.covariance[i][j];
      covariance += kForgetting * (squared(unit) * prior_.covariance[i][j] - covariance) +
                    kDriftShare * noise_ * belief_.weights[i] * belief_.weights[j];
    }
  }
}

void CostModel::correct(const Terms& terms, double measured, double outlier) {
  Terms leverage;
  for (int i = 0; i < kTerms; ++i) leverage[i] = dot(belief_.covariance[i], terms);
  const double doubt = std::max(dot(leverage, terms), 0.0);
  const double expected = dot(terms, belief_.weights);
  // What lies beyond two deviations of the doubt counts as this timing's own noise.
  const double variance =
      doubt + noise_ * measured * expected + std::max(squared(outlier) - 4 * doubt, 0.0) / 9;
  for (int i = 0; i < kTerms; ++i) {
    belief_.weights[i] += leverage[i] / variance * (measured - expected);
    for (int j = 0; j < kTerms; ++j)
      belief_.covariance[i][j] -= leverage[i] * leverage[j] / variance;
  }
  keep_weights_positive();
}

/// The others make up for a weight that is raised, so the sizes that are well known keep their
/// time.
void CostModel::keep_weights_positive() {
  Terms& weights = belief_.weights;
  for (int sweep = 0; sweep < 4; ++sweep) {
    for (int i = 0; i < kTerms; ++i) {
      if (weights[i] >= 0 || !(belief_.covariance[i][i] > 0)) continue;
      const double step = -weights[i] / belief_.covariance[i][i];
      for (int j = 0; j < kTerms; ++j) weights[j] += step * belief_.covariance[i][j];
    }
  }
  for (double& weight : weights) weight = std::max(weight, 0.0);
  // No pass is ever free.
  weights[kFirstRow] = std::max(weights[kFirstRow], 1e-4 * largest_.seconds / largest_.size.rows);
}

}  // namespace paceline
