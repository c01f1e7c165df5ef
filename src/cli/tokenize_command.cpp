#include <fmt/format.h>

#include "batch/stream.h"
#include "cli/commands.h"
#include "openai/utf8.h"

namespace paceline::cli {

int run_tokenize(const ModelArguments& model) {
  const Tokenizer tokenizer(model.name, model.options.reporter);
  // Every byte counts here, so nothing is converted or stripped.
  batch::InputStream input(batch::kStandardStream);
  const std::string text = input.read_to_end();
  openai::require_utf8(text, input.name(), ErrorKind::io);
  const std::vector<TokenId> ids = tokenizer.encode(text);
  batch::OutputStream(batch::kStandardStream).write(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return kSucceeded;
}

}  // namespace paceline::cli
