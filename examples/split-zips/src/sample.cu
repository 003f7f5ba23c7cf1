// Compiled on the user's machine, with the CCCL headers that each zip bundles.
#include <cuda/std/cstdint>

extern "C" __global__ void sample(cuda::std::uint32_t* tokens) { tokens[threadIdx.x] %= 100; }
