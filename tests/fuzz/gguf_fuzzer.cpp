// Reads a GGUF file: its tensors, model and tokenizer. Anything but an Error is a finding.

#include "formats/checkpoint.h"
#include "formats/generation_config.h"
#include "formats/gguf/file.h"
#include "model_files.h"
#include "text/text_codec.h"

namespace paceline::fuzz {
namespace {

void read_tensors(const std::string& path, std::size_t size) {
  const gguf::File file(path);
  for (const auto& [name, tensor] : file.tensors()) {
    if (tensor.view) read_all(*tensor.view, size);
  }
  const auto checkpoint = open_checkpoint(path);
  for (const char* name : {"self_attn.k_proj.bias", "mlp.experts.1.up_proj.weight"}) {
    // A bias may have been widened to f32.
    if (const auto tensor = checkpoint->find(std::string("model.layers.0.") + name))
      read_all(*tensor, 8 * size);
  }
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
