/* Reads share/data from beside its bin/, found in the way that its argument names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char self[4096] = "", path[4200], line[99];
  Dl_info info;
  if (argc > 1 && !strcmp(argv[1], "dladdr")) {
    dladdr(main, &info);
    strcpy(self, info.dli_fname);
  } else if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
    return 2;
  }
  snprintf(path, sizeof path, "%s/share/data", dirname(dirname(self)));
  FILE *file = fopen(path, "r");
  if (!file || !fgets(line, sizeof line, file)) return perror(path), 1;
  printf("%s, as %s", argv[0], line);
}
