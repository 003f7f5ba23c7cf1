# shellcheck shell=bash
# Sets up the toolkit, the compilers and the recipe's variables, and enters the source.
set -e

if [ -e "$FARM_WORK/cuda" ]; then
    export CUDA_HOME=$FARM_WORK/cuda
fi
if [ -n "${CUDA_HOME-}" ]; then
    export PATH=$CUDA_HOME/bin:$PATH CUDA_PATH=$CUDA_HOME CUDACXX=$CUDA_HOME/bin/nvcc
    export FARM_CCCL=$CUDA_HOME/include
    [ ! -d "$FARM_CCCL/cccl" ] || FARM_CCCL=$FARM_CCCL/cccl
fi

export FARM_FATBINS=$FARM_WORK/fatbins
[ -e "$FARM_FATBINS" ] || mkdir "$FARM_FATBINS"

if [ "$FARM_OS" = macos ]; then
    export CC=cc CXX=c++
else
    export CC=${FARM_PREFIX}gcc CXX=${FARM_PREFIX}g++
fi
export STRIP=${FARM_PREFIX}strip OBJCOPY=${FARM_PREFIX}objcopy AR=${FARM_PREFIX}ar
farm_own_cxx=$CXX
if [ -n "$FARM_PREFIX" ]; then
    export CMAKE_TOOLCHAIN_FILE=$FARM_WORK/cross.cmake
    printf 'set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR %s)\n' "$FARM_CPU" \
        >"$CMAKE_TOOLCHAIN_FILE"
fi

# shellcheck source=/dev/null
. "$FARM_WORK/env.sh"

# nvcc takes one program as its host compiler, so a CXX such as "zig c++" cannot serve.
if [ -z "${CUDAHOSTCXX-}" ]; then
    for CUDAHOSTCXX in "${NVCC_CCBIN-}" "$CXX" "$farm_own_cxx" g++; do
        if command -v "$CUDAHOSTCXX" >/dev/null; then break; fi
    done
fi
export CUDAHOSTCXX NVCC_CCBIN=${NVCC_CCBIN:-$CUDAHOSTCXX}

[ ! -e "$FARM_WORK/src" ] || cd "$FARM_WORK/src"
