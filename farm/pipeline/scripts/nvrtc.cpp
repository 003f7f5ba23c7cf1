// nvrtc SOURCE OPTION...: compiles SOURCE as a program would at run time, and prints the log.
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
    char* text = NULL;
    size_t size = 0;
    FILE* file = fopen(argv[1], "rb");
    if (!file) return perror(argv[1]), 1;
    const bool empty = getdelim(&text, &size, '\0', file) < 0;

    nvrtcProgram program;
    nvrtcResult result = nvrtcCreateProgram(&program, empty ? "" : text, argv[1], 0, NULL, NULL);
    if (result == NVRTC_SUCCESS) {
        result = nvrtcCompileProgram(program, argc - 2, argv + 2);
        nvrtcGetProgramLogSize(program, &size);
        char* log = (char*)calloc(size + 1, 1);
        nvrtcGetProgramLog(program, log);
        fputs(log, stdout);
    }
    if (result != NVRTC_SUCCESS) puts(nvrtcGetErrorString(result));
    return result != NVRTC_SUCCESS;
}
