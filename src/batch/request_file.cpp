#include "batch/request_file.h"

#include <utility>

namespace paceline::batch {

RequestFile::RequestFile(const std::string& path) : stream_(path) { read_more({}); }

bool RequestFile::extend_head() {
  // A file's end is known only from one more read, which for a pipe might never return.
  if (!std::exchange(head_is_new_, false) || stream_.is_named_file()) {
    // Each look starts from the top, so all of them together are linear only if the head doubles.
    const std::size_t wanted = 2 * head_.size();
    read_more(std::chrono::minutes(1));
    while (head_.size() < wanted && read_more({})) {
    }
  }
  return !stream_.ended();
}

void RequestFile::split_into_rows(RowLayout layout) {
  layout_ = layout;
  splitter_.emplace<RowSplitter>(layout);
}

std::optional<Record> RequestFile::next(std::chrono::milliseconds timeout) {
  if (peeked_) return std::exchange(peeked_, std::nullopt);
  std::optional<Record> record = split_next();
  while (!record && read_more(timeout)) record = split_next();
  ended_ = !record && stream_.ended();
  return record;
}

std::optional<Record> RequestFile::next() {
  std::optional<Record> record;
  while (!record && !ended_) record = next(std::chrono::minutes(1));
  return record;
}

const Record* RequestFile::peek() {
  peeked_ = next(std::chrono::milliseconds(0));
  return peeked_ ? &*peeked_ : nullptr;
}

std::optional<std::int64_t> RequestFile::count(std::int64_t most) const {
  if (!stream_.is_named_file()) return std::nullopt;
  RequestFile again(stream_.name());
  if (layout_) again.split_into_rows(*layout_);
  std::int64_t records = 0;
  while (records < most && again.next()) ++records;
  return records;
}

bool RequestFile::read_more(std::chrono::milliseconds timeout) {
  if (stream_.ended()) return false;
  const std::string bytes = stream_.read(timeout);
  head_ += transcoder_.feed(bytes);
  if (stream_.ended()) head_ += transcoder_.finish();
  return !bytes.empty() || stream_.ended();
}

std::optional<Record> RequestFile::split_next() {
  return std::visit(
      [&](auto& splitter) {
        splitter.feed(std::exchange(head_, {}));
        if (stream_.ended() && !std::exchange(splitter_is_finished_, true)) splitter.finish();
        return splitter.next();
      },
      splitter_);
}

}  // namespace paceline::batch
