#include "batch/request_file.h"

namespace paceline::batch {

RequestFile::RequestFile(const std::string& path) : stream_(path) { read_more({}); }

std::optional<Record> RequestFile::next(std::chrono::milliseconds timeout) {
  std::optional<Record> record = splitter_.next();
  while (!record && read_more(timeout)) record = splitter_.next();
  ended_ = !record && stream_.ended();
  return record;
}

std::optional<Record> RequestFile::next() {
  std::optional<Record> record;
  while (!record && !ended_) record = next(std::chrono::minutes(1));
  return record;
}

std::optional<std::int64_t> RequestFile::count(std::int64_t most) const {
  if (!stream_.is_named_file()) return std::nullopt;
  RequestFile again(stream_.name());
  std::int64_t records = 0;
  while (records < most && again.next()) ++records;
  return records;
}

bool RequestFile::read_more(std::chrono::milliseconds timeout) {
  if (stream_.ended()) return false;
  const std::string bytes = stream_.read(timeout);
  splitter_.feed(transcoder_.feed(bytes));
  if (stream_.ended()) {
    splitter_.feed(transcoder_.finish());
    splitter_.finish();
  }
  return !bytes.empty() || stream_.ended();
}

}  // namespace paceline::batch
