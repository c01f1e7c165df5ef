#include "batch/held_results.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "openai/field.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

/// A busy job always has some result waiting, so without a rewrite now and then its file would
/// grow as large as the output.
constexpr std::uint64_t kSpareBytes = std::uint64_t{4} << 20;

std::string held_line(const Outcome& outcome) {
  return openai::print_json({{"number", outcome.number},
                             {"request", outcome.request},
                             {"failed", outcome.failed},
                             {"result", outcome.text}}) +
         '\n';
}

std::optional<Outcome> read_held_line(std::string_view line) {
  try {
    const openai::Json json = openai::parse_body(line);
    const openai::Field held(&json, "");
    return Outcome{static_cast<std::int64_t>(held["number"].as_bits()),
                   static_cast<Digest>(held["request"].as_bits()), held["failed"].as_bool(),
                   held["result"].as_string()};
  } catch (const Error&) {
    return std::nullopt;  // Its request runs again.
  }
}

}  // namespace

void HeldResults::load(bool keeps_failed) {
  std::ifstream file(path_, std::ios::binary);
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const std::optional<Outcome> outcome = read_held_line(line);
    if (outcome && (keeps_failed || !outcome->failed)) {
      note(outcome->number, {file_bytes_, line.size() + 1});
    }
    file_bytes_ += line.size() + 1;
  }
}

std::optional<Outcome> HeldResults::find(std::int64_t number) const {
  const auto found = places_.find(number);
  if (found == places_.end()) return std::nullopt;
  return read_held_line(read_part(path_, found->second.offset, found->second.size));
}

void HeldResults::add(const Outcome& outcome) {
  if (!file_) {
    file_.emplace(path_).take_permissions(output_);
    file_->cut(file_bytes_);
  }
  const std::string line = held_line(outcome);
  file_->write(line);
  note(outcome.number, {file_bytes_, line.size()});
  file_bytes_ += line.size();
}

void HeldResults::sync() {
  if (file_) file_->sync();
}

void HeldResults::release(std::int64_t number) {
  while (!places_.empty() && places_.begin()->first <= number) {
    held_bytes_ -= places_.begin()->second.size;
    places_.erase(places_.begin());
  }
  if (places_.empty() && file_bytes_ > 0) {
    file_.reset();
    file_bytes_ = 0;
    std::filesystem::remove(path_);
  } else if (file_bytes_ > 2 * held_bytes_ + kSpareBytes) {
    compact();
  }
}

void HeldResults::note(std::int64_t number, Place place) {
  Place& noted = places_[number];
  held_bytes_ += place.size - noted.size;
  noted = place;
}

void HeldResults::compact() {
  replace_file(path_, output_, [&](OutputStream& file) {
    for (const auto& held : places_) {
      file.write(read_part(path_, held.second.offset, held.second.size));
    }
  });
  file_.reset();
  file_bytes_ = 0;
  for (auto& held : places_) {
    held.second.offset = file_bytes_;
    file_bytes_ += held.second.size;
  }
}

}  // namespace paceline::batch
