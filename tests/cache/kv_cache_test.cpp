#include "cache/kv_cache.h"

#include <gmock/gmock.h>

#include <numeric>

namespace paceline {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<TokenId>;

Tokens counting(TokenId first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

BlockTable computed(KvCache& cache, const Tokens& tokens, Tenant tenant = 0) {
  BlockTable table{.tenant = tenant};
  cache.reserve(table, static_cast<int>(tokens.size()));
  cache.commit(table, tokens);
  return table;
}

void leave_cached(KvCache& cache, const Tokens& tokens) {
  BlockTable table = computed(cache, tokens);
  cache.release(table);
}

int hits(KvCache& cache, const Tokens& tokens, Tenant tenant = 0) {
  BlockTable table{.tenant = tenant};
  cache.adopt(table, tokens);
  const int found = table.computed;
  cache.release(table);
  return found;
}

std::array<std::size_t, 3> free_cached_held(const KvCache& cache) {
  return {cache.memory().free(), cache.memory().cached(), cache.memory().held()};
}

TEST(BlockPool, HandsOutUsedBlocksBeforeUntouchedOnes) {
  BlockPool pool(1000);
  for (int round = 0; round < 10; ++round) {
    const std::array blocks = {pool.allocate(), pool.allocate()};
    EXPECT_THAT(blocks, testing::UnorderedElementsAre(0, 1));
    for (const BlockId block : blocks) pool.release(block);
  }
}

TEST(KvCache, KeepsOnlyFullBlocks) {
  KvCache cache(CacheLayout(8), 8);
  BlockTable table = computed(cache, counting(0, 70));
  EXPECT_THAT(free_cached_held(cache), ElementsAre(5, 0, 3));
  EXPECT_EQ(cache.bytes_in_common(0, counting(0, 200)), 2);
  cache.release(table);
  EXPECT_THAT(free_cached_held(cache), ElementsAre(6, 2, 0));
  EXPECT_EQ(cache.bytes_in_common(0, counting(0, 200)), 0);
  EXPECT_EQ(hits(cache, counting(0, 200)), 64);
  EXPECT_EQ(hits(cache, counting(0, 63)), 32);
}

TEST(KvCache, AHitNeedsTheSameTokensParentAndTenant) {
  KvCache cache(CacheLayout(8), 8);
  leave_cached(cache, counting(0, 64));
  EXPECT_EQ(hits(cache, counting(32, 32)), 0);
  EXPECT_EQ(hits(cache, counting(0, 64), 1), 0);
  for (int position = 0; position < 64; ++position) {
    Tokens changed = counting(0, 64);
    changed[position] = 999;
    EXPECT_EQ(hits(cache, changed), position / 32 * 32);
  }
}

TEST(KvCache, EvictsTheLeastRecentlyUsedFromItsEnd) {
  KvCache cache(CacheLayout(4), 4);
  leave_cached(cache, counting(0, 64));
  leave_cached(cache, counting(100, 64));
  EXPECT_EQ(hits(cache, counting(0, 64)), 64);
  leave_cached(cache, counting(200, 32));
  EXPECT_EQ(hits(cache, counting(100, 64)), 32);
  EXPECT_EQ(hits(cache, counting(0, 64)), 64);
}

TEST(KvCache, KeepsNoMoreThanItsCapAndTouchesNoMore) {
  KvCache cache(CacheLayout(1000), 3);
  for (int i = 0; i < 20; ++i) leave_cached(cache, counting(100 * i, 64));
  EXPECT_THAT(free_cached_held(cache), ElementsAre(997, 3, 0));
  EXPECT_THAT(computed(cache, counting(-100, 64)).blocks[0], testing::Each(testing::Lt(5)));
  cache.evict_all();
  EXPECT_EQ(hits(cache, counting(1900, 64)), 0);
}

TEST(KvCache, TwinsComputedApartBecomeOneBlock) {
  KvCache cache(CacheLayout(8), 8);
  const BlockTable first = computed(cache, counting(0, 64));
  EXPECT_EQ(computed(cache, counting(0, 64)).blocks[0], first.blocks[0]);
  EXPECT_THAT(free_cached_held(cache), ElementsAre(6, 0, 2));
}

TEST(KvCache, AForkCopiesItsPartFilledBlockBeforeWriting) {
  KvCache cache(CacheLayout(8), 8);
  BlockTable parent = computed(cache, counting(0, 40));
  BlockTable child = cache.fork(parent);
  EXPECT_EQ(cache.bytes_needed(child, 41), 1);

  cache.reserve(child, 41);
  cache.reserve(parent, 41);
  EXPECT_THAT(parent.blocks[0], ElementsAre(0, 1));
  EXPECT_THAT(child.blocks[0], ElementsAre(0, 2));
  std::vector<SlotCopy> copies;
  cache.take_edits([&](int /*group*/, const CacheEdits& edits) { copies = edits.copies; });
  EXPECT_THAT(copies, ElementsAre(testing::FieldsAre(32, 64, 8)));
}

TEST(KvCache, StretchingTakesOnlyWhatIsAvailable) {
  KvCache cache(CacheLayout(2), 2);
  BlockTable table = computed(cache, counting(0, 5));
  EXPECT_EQ(cache.stretch(table, 40), 40);
  EXPECT_EQ(cache.stretch(table, 100), 64);
}

TEST(KvCache, AWindowGroupKeepsOnlyItsWindowAndThoseOfLandmarks) {
  KvCache cache(CacheLayout(20, {{}, {CacheGroup::Kind::window, 100, 40}}), 10000);
  BlockTable table;
  table.landmarks.add(130);
  cache.reserve(table, 330);
  cache.commit(table, counting(0, 330));
  EXPECT_EQ(cache.memory().held(), 11 + 2 * 100);
  EXPECT_EQ(cache.memory().cached(), 2 * 100);
  EXPECT_EQ(hits(cache, counting(0, 127)), 0);
  EXPECT_EQ(hits(cache, counting(0, 300)), 128);
  cache.release(table);
  cache.evict_all();
  EXPECT_EQ(cache.index().size(), 0);
}

TEST(KvCache, MemoryThatOneGroupHasFreedIsDiscardedOnlyOnceAnotherNeedsIt) {
  KvCache cache(CacheLayout(4, {{}, {CacheGroup::Kind::window, 1, 1}}), 0);
  std::size_t discards = 0;
  BlockTable table;
  const auto grow_to = [&](int length) {
    cache.reserve(table, length);
    cache.take_edits(
        [&](int /*group*/, const CacheEdits& edits) { discards += edits.discards.size(); });
    cache.commit(table, counting(0, length));
    return discards;
  };
  EXPECT_EQ(grow_to(128), 0);
  EXPECT_EQ(grow_to(160), 1);
  EXPECT_EQ(grow_to(192), 2);
}

TEST(Tenants, NeverGiveTwoSaltsOneNumber) {
  Tenants tenants;
  const Tenant first = tenants.of("first");
  EXPECT_EQ(tenants.of("first"), first);
  EXPECT_NE(tenants.of(""), first);
  Tenant last = tenants.fresh();
  for (std::size_t i = 0; i < 2 * Tenants::kMaxSalts; ++i) {
    const Tenant tenant = tenants.of(std::to_string(i));
    ASSERT_GT(tenant, std::exchange(last, tenant));
  }
  EXPECT_GT(tenants.of("first"), last) << "old salts are forgotten";
}

}  // namespace
}  // namespace paceline
