#include "decode/walk.h"

#include <optional>

namespace paceline {
namespace {

std::optional<int> find_child(std::span<const Batch::Row> rows, int parent, int last,
                              TokenId token) {
  for (int row = parent + 1; row <= last; ++row) {
    if (rows[row].parent == parent && rows[row].token == token) return row;
  }
  return std::nullopt;
}

}  // namespace

void Walk::clear() {
  walkers_.clear();
  asking_.clear();
}

int Walk::add(const Tree& tree, std::vector<Draw>& draws) {
  const auto index = static_cast<int>(walkers_.size());
  walkers_.push_back({tree, tree.root_row});
  ask(index, tree.root_logit_row, draws);
  return index;
}

void Walk::run_ahead(int index, int logit_row, std::vector<Draw>& draws) {
  ++walkers_[index].ahead;
  ask(index, logit_row, draws);
}

void Walk::advance(const Batch& batch, std::span<const Pick> picks, std::vector<Draw>& draws) {
  answered_.swap(asking_);
  asking_.clear();
  draws.clear();
  for (const auto [index, number] : answered_) {
    if (walkers_[index].failure) continue;
    try {
      take(index, picks[number], batch, draws);
    } catch (const std::exception&) {
      walkers_[index].failure = std::current_exception();
    }
  }
}

void Walk::take(int index, const Pick& pick, const Batch& batch, std::vector<Draw>& draws) {
  Walker& walker = walkers_[index];
  const Tree& tree = walker.tree;
  if (tree.sequence->finish()) return;  // It ran ahead, past a stop.
  tree.sequence->append(pick);
  if (pick.failed) return;
  const auto child = find_child(batch.rows(), walker.row, tree.root_row + tree.guesses, pick.token);
  if (!child) return;
  walker.row = *child;
  tree.sequence->mark_drafted();
  if (!tree.sequence->finish()) ask(index, tree.root_logit_row + *child - tree.root_row, draws);
}

void Walk::ask(int index, int logit_row, std::vector<Draw>& draws) {
  Walker& walker = walkers_[index];
  walker.pick = static_cast<int>(draws.size());
  draws.push_back(walker.tree.sequence->next_draw(logit_row, walker.ahead));
  asking_.push_back({index, walker.pick});
}

}  // namespace paceline
