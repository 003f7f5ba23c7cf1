# shellcheck shell=bash
# tiny.sh program|fatbin: proves in seconds that the toolkit takes every arch and the host compiler.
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
# Reading CUDA's headers is nearly all of such a compile, so only the first arch does.
echo '__attribute__((global)) void tiny(int* out) { *out = 1; }' >bare.cu
nvcc "${gencode[@]}" -D__CUDA_RUNTIME_H__ -fatbin bare.cu 2>/dev/null ||
    nvcc "${gencode[@]}" --threads "$FARM_JOBS" -fatbin tiny.cu
[ "$1" = program ] || exec nvcc "${gencode[@]:0:1}" -fatbin tiny.cu
nvcc "${gencode[@]:0:1}" -c tiny.cu
# A recipe that brings its own cross compiler also does its own linking.
if [ -z "$FARM_PREFIX" ] || [[ $("$NVCC_CCBIN" -dumpmachine) == "$FARM_CPU"* ]]; then
    nvcc "${gencode[@]:0:1}" --no-device-link tiny.o -o tiny
fi
