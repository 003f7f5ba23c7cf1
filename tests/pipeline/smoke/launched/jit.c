/* Has NVRTC compile a kernel with a header that the release ships, or that the builder had. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <nvrtc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char self[4096] = BUILT_IN "/bin/jit", option[4200], log[4096];
  Dl_info info;
  if (!strcmp(argv[1], "dladdr") && dladdr(main, &info)) strcpy(self, info.dli_fname);
  if (!strcmp(argv[1], "exe")) self[readlink("/proc/self/exe", self, sizeof self - 1)] = 0;
  snprintf(option, sizeof option, "-I%s/include", dirname(dirname(self)));

  nvrtcProgram program;
  const char *options[] = {option};
  nvrtcCreateProgram(&program, "#include <answer.h>\n__global__ void k() {}", "k.cu", 0, 0, 0);
  if (nvrtcCompileProgram(program, 1, options) == NVRTC_SUCCESS) return puts("compiled"), 0;
  nvrtcGetProgramLog(program, log);
  return fputs(log, stderr), 1;
}
