#include "formats/checkpoint.h"

#include "support/error.h"

namespace paceline {

const std::byte* Checkpoint::require_bytes(const std::string& tensor,
                                           const std::vector<std::int64_t>& /*shape*/) const {
  fail(ErrorKind::bad_model, "{} has no tensor {}", name(), tensor);
}

}  // namespace paceline
