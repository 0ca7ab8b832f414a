#include <cuda_runtime.h>

#include "cuda/transforms.h"

namespace t2sfast::cuda {
namespace {

__global__ void empty_kernel() {}

}  // namespace

std::string get_cuda_error() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, empty_kernel);
  cudaGetLastError();  // clears the error, which a launch on another device would otherwise report
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

}  // namespace t2sfast::cuda
