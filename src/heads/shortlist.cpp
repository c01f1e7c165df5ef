#include "heads/shortlist.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace paceline {
namespace {

constexpr std::size_t kRecentTokens = 2048;

}  // namespace

Shortlist::Shortlist(Backend& backend, std::shared_ptr<const Matrix> whole, int vocabulary,
                     int runs)
    : backend_(backend),
      whole_(std::move(whole)),
      whole_runs_(vocabulary / kOutputRun),
      // That feature brings select_outputs.
      listed_runs_(backend.has(Feature::recurrence) ? runs : whole_runs_),
      tokens_(whole_runs_ > listed_runs_ ? listed_runs_ * kOutputRun : vocabulary) {
  std::iota(tokens_.begin(), tokens_.end(), 0);
  choose({});
}

void Shortlist::choose(std::span<const std::span<const TokenId>> texts) {
  if (whole_runs_ <= listed_runs_) return;
  std::vector<bool> chosen(whole_runs_);
  int count = 0;
  const auto add = [&](int run) {
    if (run >= whole_runs_ || chosen[run]) return;
    chosen[run] = true;
    ++count;
  };
  for (int run = 0; run < listed_runs_ / 2; ++run) add(run);
  for (std::size_t age = 0; age < kRecentTokens; ++age) {
    for (const std::span<const TokenId> text : texts) {
      if (age < text.size() && count < listed_runs_) add(text[text.size() - 1 - age] / kOutputRun);
    }
  }
  for (int run = 0; count < listed_runs_; ++run) add(run);

  std::vector<int> runs;
  for (int run = 0; run < whole_runs_; ++run) {
    if (chosen[run]) runs.push_back(run);
  }
  if (runs == runs_) return;
  runs_ = std::move(runs);
  part_ = backend_.select_outputs(*whole_, runs_);
  for (int i = 0; i < listed_runs_; ++i) {
    std::iota(&tokens_[i * kOutputRun], &tokens_[i * kOutputRun] + kOutputRun,
              runs_[i] * kOutputRun);
  }
}

}  // namespace paceline
