#include <nvtx3/nvToolsExt.h>

__global__ void predict(int count, unsigned weight, unsigned* tokens) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // defined for 90a, and not for 90
  asm volatile("wgmma.fence.sync.aligned;");
#endif
  if (threadIdx.x < count) tokens[threadIdx.x] = weight * (threadIdx.x + 1);
}

// Runs the built-in kernel and then the one from NVRTC. Gives an error's text, or null.
extern "C" const char* generate_on_gpu(const char* ptx, int count, unsigned weight, unsigned* out) {
  cudaLibrary_t library;
  cudaKernel_t sample;
  unsigned* tokens = nullptr;
  void* arguments[] = {&tokens};
  nvtxRangePushA("generate");
  cudaError_t error = cudaMalloc(&tokens, count * sizeof *tokens);
  if (!error) error = cudaLibraryLoadFromFile(&library, ptx, {}, {}, 0, {}, {}, 0);
  if (!error) error = cudaLibraryGetKernel(&sample, library, "sample");
  if (!error) {
    predict<<<1, 128>>>(count, weight, tokens);
    error = cudaGetLastError();
  }
  if (!error) error = cudaLaunchKernel((const void*)sample, 1, count, arguments, 0, nullptr);
  if (!error) error = cudaMemcpy(out, tokens, count * sizeof *tokens, cudaMemcpyDeviceToHost);
  cudaFree(tokens);
  nvtxRangePop();
  return error ? cudaGetErrorString(error) : nullptr;
}
