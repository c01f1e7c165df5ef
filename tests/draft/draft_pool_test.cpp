#include "draft/draft_pool.h"

#include <gtest/gtest.h>

#include <random>

namespace paceline {
namespace {

TEST(DraftPool, ATableOnlyEverHoldsItsOwnTextAndNoBlockLeaks) {
  constexpr int kBlocks = 12;
  struct User : DraftPool::Table {
    Tenant tenant = 0;
    std::vector<TokenId> tokens;
  };
  DraftPool pool({kBlocks, 64, 1, kBlocks * kBlockTokens}, CacheLayout(kBlocks));
  std::vector<std::uint64_t> slots(kBlocks * kBlockTokens);
  std::vector<User> users(4);
  std::mt19937 random(1);
  int reused = 0;
  for (int turn = 0; turn < 5000; ++turn) {
    User& user = users[random() % users.size()];
    if (user.tokens.empty() || random() % 4 == 0) {
      pool.release(user);
      user.tenant = random() % 2;
      user.tokens.assign(1 + random() % 130, 0);
      user.tokens[random() % user.tokens.size()] = 1;
    }
    user.tokens.resize(user.tokens.size() + random() % 8);
    const auto length = static_cast<int>(user.tokens.size());
    user.computed = std::min(user.computed, length - 1);
    reused -= user.computed;
    pool.share(user, user.tenant, user.tokens);
    reused += user.computed;
    ASSERT_LT(user.computed, length);
    if (!pool.reserve(user, length)) continue;

    const int end = std::min(length, user.computed + static_cast<int>(random() % 100));
    std::uint64_t hash = user.tenant;
    for (int position = 0; position < end; ++position) {
      hash = mix_bits(hash + 1 + user.tokens[position]);
      std::uint64_t& slot = slots[slot_of(user.blocks, position)];
      if (position >= user.computed) slot = hash;
      ASSERT_EQ(slot, hash) << turn;
    }
    user.computed = end;
  }
  EXPECT_GT(reused, 1000);
  for (User& user : users) pool.release(user);
  EXPECT_TRUE(pool.reserve(users[0], kBlocks * kBlockTokens));
}

}  // namespace
}  // namespace paceline
