#include <nvrtc.h>

#include <cstdio>
#include <string>

// Writes the PTX of `source` to `file`. On a failure, prints NVRTC's log and returns false.
extern "C" bool compile_kernel(const char* source, const char* headers, const char* file) {
  const char* options[] = {"-I", headers, "--gpu-architecture=compute_80"};
  nvrtcProgram program;
  if (nvrtcCreateProgram(&program, source, "kernel.cu", 0, nullptr, nullptr)) return false;
  bool compiled = nvrtcCompileProgram(program, 3, options) == NVRTC_SUCCESS;

  size_t size = 1;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string text(size, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, &text[0]);
  nvrtcDestroyProgram(&program);

  FILE* out = compiled ? std::fopen(file, "w") : stderr;
  if (!out || std::fputs(text.c_str(), out) < 0 || !compiled) return false;
  std::fprintf(stderr, "NVRTC made %.1f KiB of PTX\n", size / 1024.0);
  return std::fclose(out) == 0;
}
