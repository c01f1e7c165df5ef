#include "formats/torch_file.h"

#include <algorithm>

#include "formats/json_fields.h"
#include "formats/zip.h"

namespace paceline {
namespace {

constexpr std::size_t kMostSides = 8;

std::string dtype_of_storage(const std::string& storage_class) {
  if (storage_class == "torch.FloatStorage") return "F32";
  if (storage_class == "torch.HalfStorage") return "F16";
  if (storage_class == "torch.BFloat16Storage") return "BF16";
  if (storage_class == "torch.LongStorage") return "I64";
  return storage_class;
}

/// How many elements a tensor has, if they lie in row-major order with no gaps.
std::optional<std::int64_t> contiguous_elements(const Pickle::Value& shape,
                                                const Pickle::Value& strides) {
  if (shape.items.size() != strides.items.size() || shape.items.size() > kMostSides)
    return std::nullopt;
  std::int64_t elements = 1;
  for (std::size_t i = shape.items.size(); i-- > 0;) {
    const std::int64_t side = shape.items[i]->integer;
    if (side < 0 || (side > 1 && strides.items[i]->integer != elements)) return std::nullopt;
    if (__builtin_mul_overflow(elements, side, &elements)) return std::nullopt;
  }
  return elements;
}

}  // namespace

TorchFile::TorchFile(const std::filesystem::path& path) : TensorFile(path) {
  // Members are FOLDER/data.pkl and FOLDER/data/KEY, among others.
  std::string_view table;
  Storages storages;
  const std::string_view archive(reinterpret_cast<const char*>(bytes().data()), bytes().size());
  for (const auto& [member, content] : read_zip(archive, name())) {
    const std::string_view inner = member.substr(member.find('/') + 1);
    if (inner == "data.pkl") table = content;
    if (inner.starts_with("data/")) storages[inner.substr(inner.find('/') + 1)] = content;
  }

  const Pickle pickle(table, name());
  const auto& items = pickle.root().items;
  if (pickle.root().kind != Pickle::Value::Kind::dictionary)
    fail(ErrorKind::bad_model, "{} does not hold a dictionary of tensors", name());
  for (std::size_t i = 0; i < items.size(); i += 2) {
    const Pickle::Value* value = items[i + 1];
    if (value->text == "torch._utils._rebuild_parameter" && !value->items.empty())
      value = value->items.front();
    if (value->text != "torch._utils._rebuild_tensor_v2") continue;
    const std::optional<Entry> entry = entry_of(*value, storages);
    if (!entry || !add(items[i]->text, *entry)) {
      fail(ErrorKind::bad_model, "{}: tensor {} is damaged, or is not stored contiguously", name(),
           excerpt(items[i]->text));
    }
  }
}

// The call's arguments start with a storage, an offset, a shape and strides. The storage is a
// reference to ("storage", its class, its key, ...).
std::optional<TensorFile::Entry> TorchFile::entry_of(const Pickle::Value& tensor,
                                                     const Storages& storages) {
  if (tensor.items.size() < 4 || tensor.items[0]->items.empty()) return std::nullopt;
  const auto& reference = tensor.items[0]->items.front()->items;
  if (reference.size() < 3 || !storages.contains(reference[2]->text)) return std::nullopt;
  const auto storage = std::as_bytes(std::span(storages.at(reference[2]->text)));
  const std::int64_t offset = tensor.items[1]->integer;
  const auto elements = contiguous_elements(*tensor.items[2], *tensor.items[3]);

  Entry entry{.dtype = dtype_of_storage(reference[1]->text)};
  const std::int64_t size = std::max<std::int64_t>(bytes_per_element(entry.dtype), 1);
  if (!elements || offset < 0 || *elements > std::ssize(storage) / size - offset)
    return std::nullopt;
  for (const Pickle::Value* side : tensor.items[2]->items) entry.shape.push_back(side->integer);
  entry.bytes = storage.subspan(offset * size, *elements * size);
  return entry;
}

}  // namespace paceline
