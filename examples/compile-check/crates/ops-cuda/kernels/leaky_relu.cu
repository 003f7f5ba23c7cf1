extern "C" __global__ void leaky_relu(float* values) {
  float value = values[threadIdx.x];
  values[threadIdx.x] = value > 0 ? value : value / 8;
}
