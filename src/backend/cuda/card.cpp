#include "backend/cuda/card.h"

#include "backend/cuda/status.h"
#include "support/error.h"

namespace paceline::cuda {

Card find_card() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "starting");
  if (driver == 0) {
    fail(ErrorKind::device, "device cuda needs an NVIDIA driver, and libcuda.so.1 was not found");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorKind::device,
         "this build needs an NVIDIA driver for CUDA {}, but found one for {}.{}",
         CUDART_VERSION / 1000, driver / 1000, driver % 1000 / 10);
  }
  if (status == cudaErrorNoDevice) {
    fail(ErrorKind::device,
         "device cuda needs an NVIDIA GPU, and the driver sees none: check nvidia-smi and "
         "CUDA_VISIBLE_DEVICES");
  }
  check(status, "starting");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "starting");
  return {properties.name, properties.major, properties.minor, properties.multiProcessorCount};
}

void require_supported(const Card& card) {
  // wgmma exists on Hopper alone, so newer cards are as unfit as older ones.
  if (card.major == 9 && card.minor == 0) return;
  fail(ErrorKind::device,
       "device cuda needs a GPU of compute capability 9.0, such as an H100 or H200, but the {} has "
       "{}.{}",
       card.name, card.major, card.minor);
}

}  // namespace paceline::cuda
