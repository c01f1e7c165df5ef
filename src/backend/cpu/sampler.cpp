#include "backend/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backend/portable_math.h"

namespace paceline::cpu {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

/// The best token's mass in fixed point, where sums are the same in any order.
constexpr double kUnitMass = 0x1p40;

float edited(float logit, const LogitEdit& edit, float repetition_penalty) {
  if (std::isinf(edit.penalty) && edit.penalty > 0) return -edit.penalty;
  logit += edit.bias;
  if (edit.repeated) logit = logit > 0 ? logit / repetition_penalty : logit * repetition_penalty;
  return logit - edit.penalty;
}

/// A grammar mostly allows nearly all tokens or nearly none, so this works a word at a time.
void apply_mask(std::span<const std::uint64_t> allowed, std::span<float> logits) {
  constexpr float kBanned = -std::numeric_limits<float>::infinity();
  for (std::size_t word = 0; word < allowed.size(); ++word) {
    const std::span<float> rest = logits.subspan(word * 64);
    if (allowed[word] == 0 && rest.size() >= 64) {
      std::fill_n(rest.begin(), 64, kBanned);
      continue;
    }
    for (std::uint64_t banned = ~allowed[word]; banned != 0; banned &= banned - 1) {
      if (const int bit = std::countr_zero(banned); bit < std::ssize(rest)) rest[bit] = kBanned;
    }
  }
}

/// Finds the token with the greatest scaled logit plus Gumbel noise, and takes logarithms only for
/// the few tokens whose random bits are high enough to matter.
class GumbelRace {
 public:
  GumbelRace(const NoiseKey& key, float greatest, float temperature)
      : stream_(noise_stream(key)), greatest_(greatest), sharpness_(1.0 / temperature) {}

  void enter(TokenId token, float logit) {
    const double uniform = (noise_bits(stream_, token) + 0.5) * 0x1p-32;
    const double score = scaled(logit) - portable_log(-portable_log(uniform));
    if (score > best_score_ || (score == best_score_ && token < winner_)) {
      best_score_ = score;
      winner_ = token;
    }
  }

  void enter_chunk(const float* logits, int first, int end, float greatest, float floor) {
    // Noise is below -log(1 - uniform), so to close a gap, 1 - uniform must be below exp(-gap).
    const double room = portable_exp(scaled(greatest) - best_score_) * 0x1p32;
    if (room < 0.25) return;
    const auto least_bits = static_cast<std::uint32_t>(std::max(0.0, 0x1p32 - 2 - room));
    for (TokenId token = first; token < end; ++token) {
      if (noise_bits(stream_, token) >= least_bits && logits[token] >= floor) {
        enter(token, logits[token]);
      }
    }
  }

  TokenId winner() const { return winner_; }

 private:
  double scaled(float logit) const { return (logit - greatest_) * sharpness_; }

  std::uint64_t stream_;
  double greatest_;
  double sharpness_;
  double best_score_ = -std::numeric_limits<double>::infinity();
  TokenId winner_ = 0;
};

}  // namespace

Pick Sampler::answer(std::span<const float> logits, const Draw& draw, RankedToken* top) {
  constexpr Pick kFailed = {.failed = true};
  if (!scan_.scan(logits)) return kFailed;
  const bool sampling = draw.kind == Draw::Kind::sample;
  const bool with_logprobs = !sampling || draw.want_logprobs;
  const float normaliser =
      with_logprobs ? static_cast<float>(scan_.greatest() + portable_log(scan_.total_mass(1))) : 0;
  const auto logprob = [&](TokenId token) {
    return with_logprobs ? logits[token] - normaliser : 0;
  };

  const bool ranking = draw.kind == Draw::Kind::rank;
  if (ranking && !scan_edited(logits, normaliser, draw)) return kFailed;
  const std::span<RankedToken> listed = list_top(draw.top_count, top);
  for (RankedToken& entry : listed) {
    entry.logprob = logprob(entry.token);
    if (!ranking) entry.score = entry.logprob;
  }

  TokenId token = ranking ? scan_.best() : draw.token;
  if (sampling) {
    const bool changed = !draw.edits.empty() || !draw.allowed.empty();
    if (changed && !scan_edited(logits, 0, draw)) return kFailed;
    token = draw.filter.temperature == 0 ? scan_.best() : sample(draw.filter, draw.noise);
  }
  return {.token = token, .logprob = logprob(token), .top = listed};
}

bool Sampler::scan_edited(std::span<const float> logits, float shift, const Draw& draw) {
  edited_.resize(logits.size() + kLanes);
  if (shift == 0) {
    std::ranges::copy(logits, edited_.begin());
  } else {
    std::ranges::transform(logits, edited_.begin(), [shift](float logit) { return logit - shift; });
  }
  for (const LogitEdit& edit : draw.edits) {
    edited_[edit.token] = edited(edited_[edit.token], edit, draw.repetition_penalty);
  }
  apply_mask(draw.allowed, std::span(edited_).first(logits.size()));
  return scan_.scan(std::span(edited_).first(logits.size()));
}

std::span<RankedToken> Sampler::list_top(int count, RankedToken* top) {
  if (count == 0) return {};
  scan_.select(count, /*keep_ties=*/false, candidates_);
  std::ranges::sort(candidates_, kRanksAbove);
  std::ranges::transform(candidates_, top, [](const Candidate& candidate) {
    return RankedToken{.token = candidate.token, .score = candidate.logit};
  });
  return {top, candidates_.size()};
}

TokenId Sampler::sample(const Filter& filter, const NoiseKey& noise) {
  const float sharpness = 1 / filter.temperature;
  const bool by_count = filter.top_k > 0 && filter.top_k < std::ssize(scan_.logits());
  const bool by_mass = filter.top_p < 1;
  float floor = kLowest;

  if (by_count) scan_.select(filter.top_k, !filter.exact_top_k, candidates_);
  if (by_mass) {
    const double total = by_count ? static_cast<double>(mass_of(candidates_, sharpness))
                                  : scan_.total_mass(sharpness) * kUnitMass;
    const auto wanted = static_cast<std::uint64_t>(total * filter.top_p);
    if (!by_count) collect_mass(wanted, sharpness);
    floor = top_p_floor(wanted, sharpness);
  }
  if (filter.min_p > 0) {
    const double drop = filter.temperature * portable_log(filter.min_p);
    floor = std::max(floor, static_cast<float>(scan_.greatest() + drop));
  }

  GumbelRace race(noise, scan_.greatest(), filter.temperature);
  if (by_count || by_mass) {
    for (const Candidate& candidate : candidates_) {
      if (candidate.logit >= floor) race.enter(candidate.token, candidate.logit);
    }
  } else {
    race.enter(scan_.best(), scan_.greatest());
    scan_.for_chunks_reaching(floor, [&](int first, int end, float greatest) {
      race.enter_chunk(scan_.logits().data(), first, end, greatest, floor);
    });
  }
  return race.winner();
}

void Sampler::collect_mass(std::uint64_t wanted, float sharpness) {
  // Tokens more than 28 below the best have no mass in fixed point.
  for (const float depth : {4.0F, 7.0F, 10.0F, 14.0F, 29.0F}) {
    scan_.collect(scan_.greatest() - depth / sharpness, candidates_);
    if (mass_of(candidates_, sharpness) >= wanted) return;
  }
}

/// The logit of the token with which the best candidates' mass reaches `wanted`, by bisection.
float Sampler::top_p_floor(std::uint64_t wanted, float sharpness) {
  std::span<Candidate> undecided = candidates_;
  while (undecided.size() > 1) {
    const auto half = std::ssize(undecided) / 2;
    std::nth_element(undecided.begin(), undecided.begin() + half, undecided.end(), kRanksAbove);
    const std::uint64_t upper_mass = mass_of(undecided.first(half), sharpness);
    if (upper_mass >= wanted) {
      undecided = undecided.first(half);
    } else {
      wanted -= upper_mass;
      undecided = undecided.subspan(half);
    }
  }
  return undecided.front().logit;
}

std::uint64_t Sampler::mass_of(std::span<const Candidate> candidates, float sharpness) const {
  std::uint64_t mass = 0;
  for (const Candidate& candidate : candidates) {
    const double scaled = (double{candidate.logit} - scan_.greatest()) * sharpness;
    mass += static_cast<std::uint64_t>(portable_exp(scaled) * kUnitMass);
  }
  return mass;
}

}  // namespace paceline::cpu
