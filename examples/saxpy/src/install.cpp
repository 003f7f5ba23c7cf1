#include <unistd.h>

#include <climits>
#include <stdexcept>

#include "saxpy.h"

// argv[0] and dladdr give whatever the user typed. Only /proc/self/exe is right for every launch.
std::string install_folder() {
  char program[PATH_MAX];
  ssize_t length = readlink("/proc/self/exe", program, sizeof program);
  if (length < 0) throw std::runtime_error("cannot read /proc/self/exe");
  std::string path(program, length);
  return path.substr(0, path.rfind("/bin/"));
}
