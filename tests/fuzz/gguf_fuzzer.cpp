// Reads a GGUF file: its tensors, model and tokenizer. Anything but an Error is a finding.

#include "families/registry.h"
#include "formats/generation_config.h"
#include "formats/gguf/file.h"
#include "model/weights.h"
#include "model_files.h"
#include "text/text_codec.h"

namespace paceline::fuzz {
namespace {

void read_tensors(const std::string& path, std::size_t size) {
  const gguf::File file(path);
  for (const auto& [name, tensor] : file.tensors()) {
    if (tensor.view) read_all(*tensor.view, size);
  }
  static const auto backend = make_backend({.threads = 1, .isa = "reference"});
  const OpenModel model = open_model(path);
  load_weights(*backend, model.architecture, *model.checkpoint, WeightType::stored);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string path = as_file({data, size});
  const auto refusable = [](FunctionRef<void()> read) {
    try {
      read();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is the right answer.
    }
  };
  refusable([&] { read_tensors(path, size); });
  refusable([&] { read_generation_config(path); });
  refusable([&] { encode_and_decode(TextCodec::load(path).encoder()); });
  return 0;
}

}  // namespace paceline::fuzz
