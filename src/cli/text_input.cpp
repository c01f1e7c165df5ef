#include "cli/text_input.h"

#include <utility>

#include "batch/stream.h"
#include "batch/transcoder.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

/// Bad data is a failure, not a wrong call.
std::string checked_text(std::string text, const batch::Stream& source) {
  try {
    require_utf8(text, source.name());
  } catch (const Error& error) {
    throw Error(ErrorKind::io, error.what());
  }
  return text;
}

}  // namespace

std::string read_text(const std::string& path) {
  batch::InputStream input(path);
  batch::Transcoder transcoder;
  std::string text = transcoder.feed(input.read_to_end());
  text += transcoder.finish();
  if (text.starts_with(batch::kByteOrderMark)) text.erase(0, batch::kByteOrderMark.size());
  return checked_text(std::move(text), input);
}

std::string read_exact_text(const std::string& path) {
  batch::InputStream input(path);
  return checked_text(input.read_to_end(), input);
}

}  // namespace paceline::cli
