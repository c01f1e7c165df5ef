#include "backend/backend.h"
#include "backend/cpu/cpu_backend.h"
#include "support/error.h"

#ifdef PACELINE_CUDA
#include "backend/cuda/cuda_backend.h"
#endif

namespace paceline {

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  if (options.device == "cpu") return make_cpu_backend(options);
  if (options.device == "cuda") {
#ifdef PACELINE_CUDA
    return make_cuda_backend(options);
#else
    fail(ErrorKind::device, "this build has no CUDA back end: build with -DPACELINE_CUDA=ON");
#endif
  }
  fail(ErrorKind::invalid_argument, "device must be cpu or cuda, not '{}'", options.device);
}

}  // namespace paceline
