#include <nvrtc.h>

#include <fstream>
#include <stdexcept>

#include "saxpy.h"

static void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result));
}

static std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  if (!std::getline(file, text, '\0')) throw std::runtime_error("cannot read " + path);
  return text;
}

static std::string header_folder() { return install_folder() + "/include/cccl"; }

std::string compile_with_nvrtc(const std::string& name, int arch) {
  std::string source = read_text(install_folder() + "/share/saxpy/" + name);
  std::string headers = "--include-path=" + header_folder();
  std::string gpu = "--gpu-architecture=sm_" + std::to_string(arch);
  const char* options[] = {headers.c_str(), gpu.c_str()};

  nvrtcProgram program;
  size_t size;
  check(nvrtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr));
  if (nvrtcCompileProgram(program, 2, options) != NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(nvrtcGetProgramLog(program, log.data()));
    throw std::runtime_error(log);
  }
  check(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check(nvrtcGetCUBIN(program, cubin.data()));
  check(nvrtcDestroyProgram(&program));
  return cubin;
}
