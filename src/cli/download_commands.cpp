#include <fmt/chrono.h>

#include <algorithm>

#include "batch/stream.h"
#include "cli/commands.h"
#include "downloads/downloads.h"

namespace paceline::cli {
namespace {

/// Decimal, as the hub's pages give sizes.
std::string describe_size(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e6) return fmt::format("{:.0f} kB", size / 1e3);
  return size < 1e9 ? fmt::format("{:.0f} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

}  // namespace

int run_pull(const std::vector<std::string>& models, Console& console) {
  batch::OutputStream output(batch::kStandardStream);
  for (const std::string& model : models) {
    const std::string path = downloads::pull(model, console.reporter());
    console.hide_progress();
    output.write_text(path + '\n');
  }
  return kSucceeded;
}

int run_list(const std::string& filter) {
  std::vector<downloads::Download> found = downloads::list();
  std::erase_if(found, [&](const auto& one) { return one.name.find(filter) == std::string::npos; });
  std::size_t width = 4;
  for (const downloads::Download& one : found) width = std::max(width, one.name.size());
  std::string table = fmt::format("{:{}}  {:>8}  FETCHED\n", "NAME", width, "SIZE");
  for (const downloads::Download& one : found) {
    table += fmt::format("{:{}}  {:>8}  {:%F}{}\n", one.name, width, describe_size(one.bytes),
                         fmt::localtime(one.fetched), one.is_unfinished ? "  unfinished" : "");
  }
  batch::OutputStream(batch::kStandardStream).write_text(table);
  return kSucceeded;
}

int run_remove(const std::vector<std::string>& names, Console& console) {
  for (const downloads::Download& gone : downloads::remove(names)) {
    console.say(fmt::format("Deleted {} ({})", gone.name, describe_size(gone.bytes)));
  }
  return kSucceeded;
}

}  // namespace paceline::cli
