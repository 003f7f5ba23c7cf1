# shellcheck shell=bash
# Proves in seconds that the toolkit takes every arch and the host compiler.
# shellcheck source=/dev/null
. "$FARM_WORK/prelude.sh"

cat >tiny.cu <<'CUDA'
__global__ void tiny(int* out) { *out = 1; }
int main() { tiny<<<1, 1>>>(nullptr); }
CUDA

"$NVCC_CCBIN" --version | sed -n 1p | tee out/compiler
nvcc --version | sed -n 's/.*, V//p' | tee out/toolkit
read -r -a gencode <<<"$FARM_GENCODE"
set -x
nvcc "${gencode[@]}" --threads "$FARM_JOBS" -c tiny.cu
# A recipe that brings its own cross compiler also does its own linking.
if [ -z "$FARM_PREFIX" ] || [[ $("$NVCC_CCBIN" -dumpmachine) == "$FARM_CPU"* ]]; then
    nvcc "${gencode[@]}" --no-device-link tiny.o -o tiny
fi
