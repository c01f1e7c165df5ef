#include "formats/tensor_source.h"

#include <fmt/format.h>

#include "support/error.h"

namespace paceline {
namespace {

std::vector<std::int64_t> squeezed(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

TensorView TensorSource::require(const std::string& tensor,
                                 const std::vector<std::int64_t>& shape) const {
  std::optional<TensorView> found = find(tensor);
  if (!found) fail(ErrorKind::bad_model, "{} has no tensor {}", name(), tensor);
  if (squeezed(found->shape) != squeezed(shape)) {
    fail(ErrorKind::bad_model, "{}: tensor {} has the shape [{}], but the config calls for [{}]",
         name(), tensor, fmt::join(found->shape, ", "), fmt::join(shape, ", "));
  }
  found->shape = shape;
  return *found;
}

}  // namespace paceline
