// Prints each input, and what the GPU's kernel makes of it when it runs on the CPU.
#include <cstdio>

#include <cuda_on_cpu.h>

#include "../kernels/leaky_relu.cu"

int main() {
  for (float input : {-16.0f, -0.5f, 0.0f, 3.25f}) {
    float output = input;
    launch(1, leaky_relu, &output);
    std::printf("%.9g %.9g\n", input, output);
  }
}
