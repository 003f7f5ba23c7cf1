// x counts from 0 to 99 over and over, and y is 1.
extern "C" __global__ void fill(int size, float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) {
    x[i] = i % 100;
    y[i] = 1;
  }
}
