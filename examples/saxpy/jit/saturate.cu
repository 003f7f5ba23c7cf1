// Compiled on the user's machine by NVRTC, with the CCCL headers that the release bundles.
#include <cuda/std/limits>

extern "C" __global__ void saturate(int size, float* values) {
  constexpr float most = cuda::std::numeric_limits<signed char>::max();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size && values[i] > most) values[i] = most;
}
