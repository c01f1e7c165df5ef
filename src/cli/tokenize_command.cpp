#include <fmt/format.h>

#include "batch/stream.h"
#include "cli/commands.h"
#include "cli/text_input.h"

namespace paceline::cli {

int run_tokenize(const ModelArguments& model) {
  const Tokenizer tokenizer(model.name, model.options.reporter);
  const std::vector<TokenId> ids = tokenizer.encode(read_exact_text(batch::kStandardStream));
  batch::OutputStream(batch::kStandardStream).write(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return kSucceeded;
}

}  // namespace paceline::cli
