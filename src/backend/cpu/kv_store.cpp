#include "backend/cpu/kv_store.h"

#include <cstring>

#include "base/numbers.h"
#include "support/error.h"

namespace paceline::cpu {
namespace {

std::size_t keys_bytes(const KvShape& shape) {
  const std::size_t element = shape.type == KvType::f32 ? 4 : shape.type == KvType::q8 ? 1 : 2;
  return element * round_up(shape.head_size, kPanelWidth) * kBlockTokens;
}

std::size_t head_bytes(const KvShape& shape) {
  return 2 * keys_bytes(shape) + (shape.type == KvType::q8 ? sizeof(KvScales) : 0);
}

/// An odd number of heads from block to block spreads one head's blocks over all the cache's sets.
std::size_t block_stride(const KvShape& shape) {
  return head_bytes(shape) * (static_cast<std::size_t>(shape.layers) * shape.heads | 1);
}

template <class Element, int kPack>
void copy_tokens(const HeadCache& cache, const SlotCopy& copy) {
  const BlockId from_block = copy.from / kBlockTokens;
  const BlockId to_block = copy.to / kBlockTokens;
  const int from = copy.from % kBlockTokens;
  const int to = copy.to % kBlockTokens;
  const auto elements = [](std::byte* panel) { return reinterpret_cast<Element*>(panel); };
  const Element* const from_keys = elements(cache.keys(from_block));
  const Element* const from_values = elements(cache.values(from_block));
  Element* const to_keys = elements(cache.keys(to_block));
  Element* const to_values = elements(cache.values(to_block));

  for (int token = 0; token < copy.count; ++token) {
    for (int i = 0; i < cache.width; i += kPack) {
      std::memcpy(to_keys + HeadCache::key_index(to + token, i, kPack),
                  from_keys + HeadCache::key_index(from + token, i, kPack),
                  kPack * sizeof(Element));
    }
    for (int first = 0; first < cache.width; first += kPanelWidth) {
      const Element* const source =
          from_values + HeadCache::value_index(from + token, first, kPack);
      Element* const target = to_values + HeadCache::value_index(to + token, first, kPack);
      for (int i = 0; i < kPanelWidth * kPack; i += kPack) target[i] = source[i];
    }
    if constexpr (sizeof(Element) == 1) {
      cache.scales(to_block).keys[to + token] = cache.scales(from_block).keys[from + token];
      cache.scales(to_block).values[to + token] = cache.scales(from_block).values[from + token];
    }
  }
}

}  // namespace

CpuKvStore::CpuKvStore(const KvShape& shape) : shape_(shape), head_bytes_(head_bytes(shape)) {
  if (shape.head_size > kMaxHeadSize) {
    fail(ErrorKind::bad_model, "the CPU back end takes heads of up to {} elements, not {}",
         kMaxHeadSize, shape.head_size);
  }
  memory_ = Pages(bytes(shape), Pages::Size::huge);
  first_head_ = {.first = memory_.data(),
                 .block_stride = block_stride(shape),
                 .keys_bytes = keys_bytes(shape),
                 .size = shape.head_size,
                 .width = round_up(shape.head_size, kPanelWidth)};
}

std::size_t CpuKvStore::bytes(const KvShape& shape) { return shape.blocks * block_stride(shape); }

HeadCache CpuKvStore::head(int layer, int head) const {
  HeadCache cache = first_head_;
  cache.first += head_bytes_ * (layer * shape_.heads + head);
  return cache;
}

void CpuKvStore::copy(std::span<const SlotCopy> copies, ThreadPool& threads) const {
  if (copies.empty()) return;
  threads.run(shape_.layers * shape_.heads, [&](int task, int /*thread*/) {
    const HeadCache cache = head(task / shape_.heads, task % shape_.heads);
    for (const SlotCopy& copy : copies) {
      if (shape_.type == KvType::q8) {
        copy_tokens<std::int8_t, 2>(cache, copy);
      } else if (shape_.type == KvType::f32) {
        copy_tokens<std::uint32_t, 1>(cache, copy);
      } else {
        copy_tokens<std::uint16_t, 1>(cache, copy);
      }
    }
  });
}

}  // namespace paceline::cpu
