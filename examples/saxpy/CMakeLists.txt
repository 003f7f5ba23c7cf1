cmake_minimum_required(VERSION 3.22)
project(saxpy LANGUAGES CXX CUDA)

set(SAXPY_VERSION "0.0.0" CACHE STRING "What --version prints")
set(CMAKE_CXX_STANDARD 17)

find_library(NVRTC libnvrtc.so.13 REQUIRED NO_CMAKE_FIND_ROOT_PATH
  HINTS "$ENV{CUDA_HOME}/lib64" ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})

add_executable(saxpy src/main.cpp src/install.cpp src/jit.cpp src/gpu.cu)
target_compile_definitions(saxpy PRIVATE SAXPY_VERSION="${SAXPY_VERSION}")
target_include_directories(saxpy PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(saxpy PRIVATE ${NVRTC})

# NVRTC opens its builtins library with dlopen, which searches our RPATH but not a RUNPATH.
target_link_options(saxpy PRIVATE -s LINKER:--disable-new-dtags)
set_target_properties(saxpy PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
