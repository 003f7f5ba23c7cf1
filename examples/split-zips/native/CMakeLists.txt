cmake_minimum_required(VERSION 3.22)
project(native LANGUAGES CXX CUDA)  # the arch list comes from CUDAARCHS

add_library(native STATIC jit.cpp generate.cu)
set_target_properties(native PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(native PRIVATE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ../vendor/nvtx/nvidia/cu13/include)
