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
  draws_.clear();
  asking_.clear();
}

int Walk::add(const Tree& tree) {
  const auto index = static_cast<int>(walkers_.size());
  walkers_.push_back({tree, tree.root_row});
  ask(index);
  return index;
}

void Walk::advance(const Batch& batch, std::span<const Pick> picks) {
  answered_.swap(asking_);
  asking_.clear();
  draws_.clear();
  for (std::size_t i = 0; i < answered_.size(); ++i) {
    auto& [tree, row] = walkers_[answered_[i]];
    tree.sequence->append(picks[i]);
    if (picks[i].failed) continue;
    const auto child = find_child(batch.rows(), row, tree.root_row + tree.guesses, picks[i].token);
    if (!child) continue;
    row = *child;
    tree.sequence->mark_drafted();
    if (!tree.sequence->finish()) ask(answered_[i]);
  }
}

void Walk::ask(int index) {
  const auto& [tree, row] = walkers_[index];
  draws_.push_back(tree.sequence->next_draw(tree.root_logit_row + row - tree.root_row));
  asking_.push_back(index);
}

}  // namespace paceline
