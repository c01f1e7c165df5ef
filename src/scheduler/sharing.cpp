#include "scheduler/sharing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace paceline {
namespace {

/// Places in the list of wants.
using Indices = std::vector<int>;

double row_seconds(const StepBudget& budget, int context) {
  return budget.seconds_per_row + budget.seconds_per_attended * context;
}

// Every party's first stream, then every party's second, and so on. Within a turn, whoever has
// gone longest without a row comes first.
void sort_into_turns(std::span<const Want> wants, Indices& streams) {
  std::map<Party, int> turns_taken;
  std::vector<int> turns(wants.size());
  for (const int stream : streams) turns[stream] = turns_taken[wants[stream].party]++;
  std::ranges::sort(streams, {}, [&](int stream) {
    return std::tuple(stream != 0, turns[stream], wants[stream].last_served, stream);
  });
}

Indices shortest_first(std::span<const Want> wants, Indices prompts) {
  std::map<Party, std::int64_t> backlogs;
  for (const int prompt : prompts) {
    backlogs[wants[prompt].party] += wants[prompt].known - wants[prompt].begin;
  }
  std::ranges::sort(prompts, {},
                    [&](int prompt) { return std::pair(backlogs[wants[prompt].party], prompt); });
  return prompts;
}

// For each prompt, the oldest that is heading for the same block. That is usually itself.
Indices find_leaders(std::span<const Want> wants, const Indices& prompts) {
  Indices leaders(wants.size());
  std::map<std::uint64_t, int> claims;  // By the block's hash.
  for (const int prompt : prompts) {
    const auto goals = {wants[prompt].match.last_block, wants[prompt].match.next_block};
    leaders[prompt] = prompt;
    for (const auto& goal : goals) {
      if (goal && claims.contains(*goal)) leaders[prompt] = claims[*goal];
    }
    for (const auto& goal : goals) {
      if (goal && leaders[prompt] == prompt) claims[*goal] = prompt;
    }
  }
  return leaders;
}

// Adds to a prompt's `rows` as many as it can use and `purse` can pay for.
void extend(const Want& prompt, int& rows, StepBudget& purse) {
  const int begin = prompt.begin + rows;
  const int logits_from = std::max(prompt.logits_from, begin);
  int more = std::min(std::min(prompt.stop, logits_from + purse.logit_rows) - begin, purse.rows);
  const double each = row_seconds(purse, begin + more / 2);
  if (more * each > purse.seconds) {
    const int in_time = purse.seconds > 0 ? static_cast<int>(purse.seconds / each) : 0;
    more = std::min(more, std::max(in_time, purse.min_prompt_rows));
  }
  rows += more;
  purse.rows -= more;
  purse.logit_rows -= std::max(begin + more - logits_from, 0);
  purse.seconds -= more * row_seconds(purse, begin + more / 2);
  purse.min_prompt_rows = std::max(purse.min_prompt_rows - more, 0);
}

// Takes the smaller half out of `purse`.
StepBudget split_off_half(StepBudget& purse) {
  StepBudget half = purse;
  half.seconds = purse.seconds /= 2;
  purse.rows -= half.rows /= 2;
  purse.logit_rows -= half.logit_rows /= 2;
  purse.min_prompt_rows -= half.min_prompt_rows /= 2;
  return half;
}

void put_back(const StepBudget& unspent, StepBudget& purse) {
  purse.seconds += unspent.seconds;
  purse.rows += unspent.rows;
  purse.logit_rows += unspent.logit_rows;
  purse.min_prompt_rows += unspent.min_prompt_rows;
}

void serve_prompts(std::span<const Want> wants, const Indices& oldest_first, StepBudget& purse,
                   std::vector<int>& rows) {
  const Indices leaders = find_leaders(wants, oldest_first);
  const auto serve = [&](const Indices& prompts, StepBudget& from) {
    for (const int prompt : prompts) extend(wants[leaders[prompt]], rows[leaders[prompt]], from);
  };
  StepBudget half = split_off_half(purse);
  serve(shortest_first(wants, oldest_first), half);
  put_back(half, purse);
  serve(oldest_first, purse);
}

std::vector<int> share_among_whole_prompts(int budget, std::span<const Want> wants) {
  Indices oldest_first(wants.size());
  std::iota(oldest_first.begin(), oldest_first.end(), 0);
  std::vector<int> rows(wants.size());
  int spent = 0;
  const auto serve = [&](const Indices& prompts, int most) {
    for (const int prompt : prompts) {
      const int length = wants[prompt].known;
      if (rows[prompt] > 0 || (prompt != prompts.front() && spent + length > most)) continue;
      rows[prompt] = length;
      spent += length;
    }
  };
  serve(shortest_first(wants, oldest_first), budget / 2);
  serve(oldest_first, budget);
  return rows;
}

}  // namespace

std::vector<int> share_rows(const StepBudget& budget, std::span<const Want> wants) {
  if (budget.whole_prompts) return share_among_whole_prompts(budget.rows, wants);
  Indices streams;
  Indices prompts;
  for (int index = 0; index < std::ssize(wants); ++index) {
    (wants[index].is_stream() ? streams : prompts).push_back(index);
  }
  const auto most_streams = static_cast<std::size_t>(std::min(budget.rows, budget.logit_rows));
  if (streams.size() > most_streams / 2) sort_into_turns(wants, streams);
  streams.resize(std::min(streams.size(), most_streams));

  // An odd row goes to the side that has the oldest.
  const int odd = !streams.empty() && streams.front() == 0 ? 1 : 0;
  const int kept_rows = std::min(static_cast<int>(streams.size()), (budget.rows + odd) / 2);
  const int kept_logit_rows = std::min(kept_rows, (budget.logit_rows + odd) / 2);

  StepBudget purse = budget;
  purse.rows -= kept_rows;
  purse.logit_rows -= kept_logit_rows;
  for (const int stream : streams) purse.seconds -= row_seconds(budget, wants[stream].known);
  if (streams.empty()) purse.min_prompt_rows = purse.rows;

  std::vector<int> rows(wants.size());
  if (!prompts.empty()) serve_prompts(wants, prompts, purse, rows);
  const std::size_t left = std::min(purse.rows + kept_rows, purse.logit_rows + kept_logit_rows);
  streams.resize(std::min(streams.size(), left));
  for (const int stream : streams) rows[stream] = 1;
  return rows;
}

}  // namespace paceline
