#pragma once

#include <string>

// The folder that holds bin/, include/, lib/ and share/.
std::string install_folder();

// Machine code for one GPU arch, such as 90, from a source under share/saxpy/.
std::string compile_with_nvrtc(const std::string& name, int arch);

struct GpuResult {
  std::string gpu;
  bool hopper_kernel;  // the sm_90a variant of the saxpy kernel ran
  double sum;
};

// The sum of min(a * x + y, 127) over `size` elements.
GpuResult run_on_gpu(int size, float a);
