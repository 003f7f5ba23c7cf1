#include <cstdio>
#include <cstdlib>
#include <exception>

#include "saxpy.h"

constexpr float a = 2;

static double sum_on_cpu(int size) {
  double sum = 0;
  for (int i = 0; i < size; ++i) {
    float value = a * (i % 100) + 1;
    sum += value < 127 ? value : 127;
  }
  return sum;
}

static int compare_with_cpu(int size) {
  GpuResult result = run_on_gpu(size, a);
  double expected = sum_on_cpu(size);
  std::printf("%s ran the %s kernel\n", result.gpu.c_str(),
              result.hopper_kernel ? "sm_90a" : "portable");
  if (result.sum != expected) {
    std::printf("sum %.0f is wrong: the CPU gives %.0f\n", result.sum, expected);
    return 1;
  }
  std::printf("sum %.0f agrees with the CPU\n", result.sum);
  return 0;
}

int main(int argc, char** argv) try {
  std::string option = argc > 1 ? argv[1] : "";
  if (option == "--version") {
    std::puts("saxpy " SAXPY_VERSION);
    return 0;
  }
  if (option == "--self-test") {
    size_t size = compile_with_nvrtc("saturate.cu", 90).size();
    std::printf("NVRTC compiled saturate.cu to %zu bytes\n", size);
    return 0;
  }
  if (option == "--size" && argc == 3 && std::atoi(argv[2]) > 0) {
    return compare_with_cpu(std::atoi(argv[2]));
  }
  std::fputs("usage: saxpy --version | --self-test | --size N\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "saxpy: %s\n", error.what());
  return 1;
}
