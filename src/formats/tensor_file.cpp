#include "formats/tensor_file.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <utility>

#include "formats/json_fields.h"
#include "support/error.h"

namespace paceline {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read in place");

std::optional<ElementType> element_type_named(const std::string& dtype) {
  if (dtype == "F32") return ElementType::f32;
  if (dtype == "F16") return ElementType::f16;
  if (dtype == "BF16") return ElementType::bf16;
  if (dtype == "F8_E4M3") return ElementType::fp8;
  return std::nullopt;
}

}  // namespace

std::int64_t TensorFile::bytes_per_element(const std::string& dtype) {
  if (dtype == "U8") return 1;
  if (dtype == "I64") return sizeof(std::int64_t);
  const std::optional<ElementType> type = element_type_named(dtype);
  return type ? static_cast<std::int64_t>(element_bytes(*type)) : 0;
}

bool TensorFile::add(const std::string& tensor, Entry entry) {
  if (std::int64_t needed = bytes_per_element(entry.dtype); needed > 0) {
    for (const std::int64_t side : entry.shape) {
      if (__builtin_mul_overflow(needed, side, &needed)) return false;
    }
    if (needed != std::ssize(entry.bytes)) return false;
  }
  tensors_[tensor] = std::move(entry);
  return true;
}

std::vector<std::string> TensorFile::tensor_names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& [tensor, entry] : tensors_) names.push_back(tensor);
  return names;
}

std::optional<TensorView> TensorFile::find(const std::string& tensor) const {
  std::optional<TensorView> view = find_unscaled(tensor);
  if (view && view->type == ElementType::fp8)
    fail(ErrorKind::bad_model, "{}: tensor {} must be F32, F16 or BF16, but is FP8", name_, tensor);
  return view;
}

std::optional<TensorView> TensorFile::find_unscaled(const std::string& tensor) const {
  if (!contains(tensor)) return std::nullopt;
  const Entry& entry = tensors_.at(tensor);
  const std::optional<ElementType> type = element_type_named(entry.dtype);
  if (!type) {
    fail(ErrorKind::bad_model, "{}: tensor {} must be F32, F16 or BF16, but is {}", name_, tensor,
         excerpt(entry.dtype));
  }
  return TensorView{*type, entry.shape, entry.bytes.data()};
}

const std::byte* TensorFile::bytes_of(const std::string& tensor,
                                      const std::vector<std::int64_t>& shape) const {
  const Entry& entry = tensors_.at(tensor);
  if (entry.dtype != "U8" || entry.shape != shape) {
    fail(ErrorKind::bad_model, "{}: tensor {} must be U8 of the shape [{}], but is {} of [{}]",
         name_, tensor, fmt::join(shape, ", "), excerpt(entry.dtype), fmt::join(entry.shape, ", "));
  }
  return entry.bytes.data();
}

std::optional<std::vector<std::int64_t>> TensorFile::find_integers(
    const std::string& tensor) const {
  if (!contains(tensor)) return std::nullopt;
  const Entry& entry = tensors_.at(tensor);
  if (entry.dtype != "I64" || entry.shape.size() != 1 || entry.bytes.empty()) {
    fail(ErrorKind::bad_model, "{}: tensor {} must be a list of I64", name_, tensor);
  }
  std::vector<std::int64_t> values(entry.shape[0]);
  std::memcpy(values.data(), entry.bytes.data(), entry.bytes.size());
  return values;
}

}  // namespace paceline
