#include "cli/text_input.h"

#include "batch/stream.h"
#include "batch/transcoder.h"
#include "openai/utf8.h"

namespace paceline::cli {

std::string read_text(const std::string& path) {
  batch::InputStream input(path);
  batch::Transcoder transcoder;
  std::string text = transcoder.feed(input.read_to_end());
  text += transcoder.finish();
  if (text.starts_with(batch::kByteOrderMark)) text.erase(0, batch::kByteOrderMark.size());
  openai::require_utf8(text, input.name(), ErrorKind::io);
  return text;
}

}  // namespace paceline::cli
