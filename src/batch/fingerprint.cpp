#include "batch/fingerprint.h"

#include <fmt/chrono.h>

#include <charconv>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "batch/exact_json.h"
#include "batch/model_files.h"
#include "batch/row_prompt.h"
#include "batch/row_splitter.h"
#include "batch/table.h"
#include "openai/option_fields.h"
#include "options/flags.h"
#include "options/lora_modules.h"
#include "options/tables.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

using Flags = std::map<std::string, std::string>;

/// Results of version 1 had no fingerprint.
constexpr int kFormatVersion = 2;

/// Leaves out a flag that was not given, so that a release with more flags reads older files.
template <class Owner>
void add_flag(const OptionRow<Owner>& row, const Owner& owner, Flags& flags) {
  const OptionValue initial = row.member.get(Owner{});
  const OptionValue value = row.member.get(owner);
  if (value == initial) return;
  const FlagText flag = describe_flag(row.spec, initial);
  const auto* number = std::get_if<float>(&value);
  flags[flag.name] = flag.value.empty() ? ""
                     : number != nullptr
                         ? fmt::format("{}", *number)
                         : cell_text(openai::print_json(openai::option_json(row.spec, value)));
}

void add_table_flags(const TableOptions& table, Flags& flags) {
  flags["--prompt"] = *table.prompt;
  flags.try_emplace("--max-tokens", std::to_string(kTableMaxTokens));
  if (table.system) flags["--system-file"] = with_plain_newlines(trim_cell(*table.system));
  if (table.json_schema) flags["--json-schema"] = compact_json(*table.json_schema);
  if (table.choices) flags["--choices"] = openai::print_json(*table.choices);
}

/// As with the model, what counts is an adapter's files and not where they are.
void add_adapters(const std::vector<std::string>& modules, Flags& flags) {
  flags.erase("--lora-modules");
  for (const auto& [name, path] : read_lora_modules(modules)) {
    flags["--lora-modules " + name] = model_identity(path);
  }
}

std::optional<std::string> value_of(const Flags& flags, const std::string& name) {
  const auto found = flags.find(name);
  return found == flags.end() ? std::nullopt : std::optional(found->second);
}

/// Both are decimal counts, or absent where there is no limit.
bool has_grown(const std::optional<std::string>& before, const std::optional<std::string>& now) {
  return before && (!now || std::pair(now->size(), *now) > std::pair(before->size(), *before));
}

std::string describe_change(const std::string& flag, const std::optional<std::string>& before,
                            const std::optional<std::string>& now) {
  if (!before) return "without " + flag;
  const auto is_brief = [](const std::string& value) {
    return value.size() <= 40 && value.find_first_of(" \t\r\n") == value.npos;
  };
  if (!now) return "with " + flag + (is_brief(*before) && !before->empty() ? ' ' + *before : "");
  if (!is_brief(*before) || !is_brief(*now)) return "with another " + flag;
  return fmt::format("with {} {}, not {}", flag, *before, *now);
}

}  // namespace

Fingerprint take_fingerprint(const JobOptions& options) {
  Fingerprint fingerprint{options.model_name, model_identity(options.model_name)};
  for (const auto& row : engine_table()) {
    if (row.spec.topic == "results") add_flag(row, options.engine, fingerprint.flags);
  }
  for (const auto& row : sampling_table()) add_flag(row, options.defaults, fingerprint.flags);
  add_adapters(options.engine.lora_modules, fingerprint.flags);
  fingerprint.flags.erase("--template-date");
  fingerprint.date = options.engine.template_date;
  if (options.table.prompt) add_table_flags(options.table, fingerprint.flags);
  return fingerprint;
}

std::optional<std::string> find_difference(const Fingerprint& earlier, const Fingerprint& now,
                                           bool retries) {
  if (earlier.model_identity != now.model_identity) {
    return earlier.model_name == now.model_name
               ? fmt::format("before the files of the model {} changed", now.model_name)
               : fmt::format("with the model {}, not {}", earlier.model_name, now.model_name);
  }
  if (!now.date.empty() && now.date != earlier.date) {
    return describe_change("--template-date", earlier.date, now.date);
  }
  Flags either = earlier.flags;
  either.insert(now.flags.begin(), now.flags.end());
  for (const auto& flag : either) {
    const std::string& name = flag.first;
    const auto before = value_of(earlier.flags, name);
    const auto after = value_of(now.flags, name);
    const bool may_grow = name == "--max-tokens" || (retries && name == "--max-model-len");
    if (before == after || (may_grow && has_grown(before, after))) continue;
    return describe_change(name, before, after);
  }
  return std::nullopt;
}

std::string today_in_utc() { return fmt::format("{:%F}", fmt::gmtime(std::time(nullptr))); }

std::string fingerprint_text(const Fingerprint& fingerprint) {
  std::string text = openai::print_json({{"version", kFormatVersion},
                                         {"model", fingerprint.model_name},
                                         {"model_identity", fingerprint.model_identity},
                                         {"date", fingerprint.date},
                                         {"flags", fingerprint.flags}});
  text += '\n';
  for (const Digest request : fingerprint.requests) text += digest_line(request);
  return text;
}

std::string digest_line(Digest request) { return fmt::format("{:08x}\n", request); }

std::optional<Fingerprint> read_fingerprint(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string line;
  if (!std::getline(file, line)) return std::nullopt;
  Fingerprint fingerprint;
  try {
    const openai::Json json = openai::parse_body(line);
    const openai::Field head(&json, "");
    if (head["version"].as_int() != kFormatVersion) head["version"].refuse("this release's");
    fingerprint = {head["model"].as_string(), head["model_identity"].as_string()};
    fingerprint.date = head["date"].as_string();
    for (const auto& [flag, value] : head["flags"].members()) {
      fingerprint.flags[flag] = value.as_string();
    }
  } catch (const Error&) {
    fail(ErrorKind::io,
         "cannot resume: {} is damaged, or from a later release; without it, the job resumes "
         "unchecked",
         path);
  }
  // A kill may have torn the last line.
  for (Digest digest = 0; std::getline(file, line) && !file.eof();) {
    const char* end = line.data() + line.size();
    if (std::from_chars(line.data(), end, digest, 16).ptr != end) break;
    fingerprint.requests.push_back(digest);
  }
  return fingerprint;
}

}  // namespace paceline::batch
