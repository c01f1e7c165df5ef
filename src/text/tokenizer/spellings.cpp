#include "text/tokenizer/spellings.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "text/tokenizer/probing.h"

namespace paceline {

Spellings::Spellings(StringList list)
    : list_(std::move(list)), slots_(slots_for(list_.size()), kNoToken) {
  for (std::size_t id = 0; id < list_.size(); ++id) {
    if (!list_[id].empty()) slots_[slot_of(list_[id])] = static_cast<TokenId>(id);
    longest_ = std::max(longest_, list_[id].size());
  }
}

std::size_t Spellings::slot_of(std::string_view spelling) const {
  return probe(std::hash<std::string_view>()(spelling), slots_.size(), [&](std::size_t slot) {
    return slots_[slot] == kNoToken || list_[slots_[slot]] == spelling;
  });
}

}  // namespace paceline
