#include "batch/resume.h"

#include <fstream>

#include "base/error.h"
#include "batch/envelope.h"

namespace paceline::batch {
namespace {

/// After a power cut, a file system may show the unwritten end of a file as zeros.
bool may_be_torn_result(std::string_view line) {
  line = line.substr(0, line.find('\0'));
  return kResultLineStart.starts_with(line.substr(0, kResultLineStart.size()));
}

}  // namespace

KeptResults skip_answered(RequestFile& input, const std::string& output_path) {
  KeptResults kept;
  const auto refusal = [&](std::string_view reason) {
    return Error(ErrorKind::io, fmt::format("cannot resume: line {} of {} {}", kept.count + 1,
                                            output_path, reason));
  };

  std::ifstream output(output_path, std::ios::binary);
  for (std::string line; std::getline(output, line);) {
    const bool is_whole = !output.eof();
    if (!is_whole && may_be_torn_result(line)) break;
    const std::optional<WrittenResult> result = is_whole ? read_result_line(line) : std::nullopt;
    if (!result) throw refusal("is not a result");

    const std::optional<Record> record = input.next();
    if (!record)
      throw refusal(fmt::format("is past the last request of {}", input.stream().name()));
    const std::string id = read_entry(*record, {}).envelope.id;
    if (id != result->id) {
      throw refusal(fmt::format("has the id {}, but line {} of {} has {}", result->id, record->line,
                                input.stream().name(), id));
    }
    ++kept.count;
    kept.failed += result->failed ? 1 : 0;
    kept.bytes += line.size() + 1;
  }
  if (!output.eof()) throw refusal("cannot be read");
  return kept;
}

}  // namespace paceline::batch
