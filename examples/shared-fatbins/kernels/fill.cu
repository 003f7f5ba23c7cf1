extern "C" __global__ void fill(unsigned* values) { values[threadIdx.x] = threadIdx.x + 1; }
