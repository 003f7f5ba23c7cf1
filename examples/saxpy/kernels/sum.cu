// Each warp adds up its values, and its first lane adds that to the total.
extern "C" __global__ void sum(int size, const float* values, double* total) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double part = i < size ? values[i] : 0;
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) {
    part += __shfl_down_sync(0xffffffff, part, lanes);
  }
  if (threadIdx.x % warpSize == 0) atomicAdd(total, part);
}
