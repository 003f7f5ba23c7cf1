# shellcheck shell=bash disable=SC2154
# Compiles each source given with NVRTC, for each arch in $FARM_NVRTC_ARCHS. Needs no GPU.
# shellcheck source=/dev/null
. "$FARM_WORK/prelude.sh"

libraries=$CUDA_HOME/lib64:$CUDA_HOME/lib
"$NVCC_CCBIN" -I"$CUDA_HOME/include" "$FARM_WORK/nvrtc.cpp" -o "$FARM_WORK/nvrtc" \
    -L"$CUDA_HOME/lib64" -L"$CUDA_HOME/lib" -lnvrtc
for source in "$@"; do
    for arch in $FARM_NVRTC_ARCHS; do
        echo "NVRTC: $source for $arch"
        LD_LIBRARY_PATH=$libraries "$FARM_WORK/nvrtc" "$source" "--gpu-architecture=$arch" \
            "-I$(dirname "./$source")" "-I$FARM_CCCL" "-I$CUDA_HOME/include" "${farm_flags[@]}" ||
            echo "$source for $arch" >>"$FARM_WORK/out/rejected"
    done
done
[ ! -e "$FARM_WORK/out/rejected" ]
