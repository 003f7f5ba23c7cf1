// Runs all three kinds of kernel: from a fatbin, compiled into the program, and from NVRTC.
#include <stdexcept>

#include "saxpy.h"

constexpr int threads = 256;

__global__ void saxpy(int size, float a, const float* x, float* y, bool* hopper_kernel) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = a * x[i] + y[i];
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // defined for 90a, and not for 90
  if (i == 0) *hopper_kernel = true;
#endif
}

static void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

static int blocks(int size) { return (size - 1) / threads + 1; }

template <class T>
static T* allocate(int count) {
  T* memory;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

template <class T>
static T fetch(const T* on_gpu) {
  T value;
  check(cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

static cudaLibrary_t load_fatbin(const std::string& name) {
  std::string path = install_folder() + "/share/saxpy/" + name;
  cudaLibrary_t library;
  check(cudaLibraryLoadFromFile(&library, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  return library;
}

static cudaLibrary_t load_cubin(const std::string& cubin) {
  cudaLibrary_t library;
  check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  return library;
}

template <class... Pointers>
static void launch(cudaLibrary_t library, const char* name, int size, Pointers... pointers) {
  cudaKernel_t kernel;
  void* arguments[] = {&size, &pointers...};
  check(cudaLibraryGetKernel(&kernel, library, name));
  check(cudaLaunchKernel((const void*)kernel, blocks(size), threads, arguments, 0, nullptr));
}

GpuResult run_on_gpu(int size, float a) {
  cudaDeviceProp gpu;
  check(cudaGetDeviceProperties(&gpu, 0));
  std::string saturate = compile_with_nvrtc("saturate.cu", gpu.major * 10 + gpu.minor);
  float* x = allocate<float>(size);
  float* y = allocate<float>(size);
  double* total = allocate<double>(1);
  bool* hopper_kernel = allocate<bool>(1);

  launch(load_fatbin("fill.fatbin"), "fill", size, x, y);
  saxpy<<<blocks(size), threads>>>(size, a, x, y, hopper_kernel);
  check(cudaGetLastError());
  launch(load_cubin(saturate), "saturate", size, y);
  launch(load_fatbin("sum.fatbin"), "sum", size, y, total);
  return {gpu.name, fetch(hopper_kernel), fetch(total)};
}
