__global__ void scale_kernel(float* values, float factor) { values[threadIdx.x] *= factor; }

// Multiplies up to 1,024 values in place. Gives an error's text, or null.
extern "C" const char* scale(float* values, int count, float factor) {
  float* on_gpu = nullptr;
  size_t bytes = count * sizeof(float);
  cudaError_t error = cudaMalloc(&on_gpu, bytes);
  if (!error) error = cudaMemcpy(on_gpu, values, bytes, cudaMemcpyHostToDevice);
  if (!error) {
    scale_kernel<<<1, count>>>(on_gpu, factor);
    error = cudaGetLastError();
  }
  if (!error) error = cudaMemcpy(values, on_gpu, bytes, cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
  return error ? cudaGetErrorString(error) : nullptr;
}
