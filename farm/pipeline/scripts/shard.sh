# shellcheck shell=bash disable=SC2154
# shard.sh SOURCE NAME PART: runs one part of the steps that nvcc lists for the whole arch list.
# Calling nvcc once an arch would be another build, since __CUDA_ARCH_LIST__ reaches symbol names.
# PART is an arch, "join" for all the steps that belong to no one arch, or "all".
# shellcheck source=/dev/null
. "$FARM_WORK/prelude.sh"
source=$1 name=$2 part=$3
keep=$FARM_WORK/keep out=$FARM_WORK/out
mkdir -p "$keep" "$out/parts"

if [ -n "${FARM_COMPILER-}" ] && [ "$("$NVCC_CCBIN" --version | sed -n 1p)" != "$FARM_COMPILER" ]; then
    echo "its host compiler is not $FARM_COMPILER, which the other shards have" >"$FARM_FAULT"
    exit 1
fi

read -r -a gencode <<<"$FARM_GENCODE"
wanted=(-fatbin -o "$out/$name.fatbin")
[ -z "$FARM_OBJECTS" ] || wanted=(-c -o "$out/$name.o")
[[ $source != -* ]] || source=./$source
if ! steps=$(nvcc --dryrun --keep --keep-dir "$keep" "${farm_flags[@]}" "${gencode[@]}" \
    -x cu "${wanted[@]}" "$source" 2>&1); then
    echo "$steps"
    exit 1
fi
[ "$part" != join ] || cp "$FARM_WORK"/parts/* "$keep/"

# Sets `owner` to the arch that the step $1 is for, or to "join".
find_owner() {
    local pattern='\.compute_([0-9]+[af]?)\.cpp1\.ii"|^ptxas .*-arch=[a-z]+_([0-9]+[af]?) '
    owner="join"
    if [[ $1 =~ $pattern && " $FARM_SHARDS " == *" ${BASH_REMATCH[1]}${BASH_REMATCH[2]} "* ]]; then
        owner=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    fi
}

count=0
while IFS= read -r step <&3; do
    [[ $step == '#$ '* && $step != '#$ --'* ]] || continue
    step=${step#'#$ '}
    if [[ $step =~ ^([A-Za-z_]+)=(.*) ]]; then
        export "${BASH_REMATCH[1]}=${BASH_REMATCH[2]}"
        continue
    fi
    find_owner "$step"
    [[ $part == all || $part == "$owner" ]] || continue
    # Every part must give unnamed namespaces one name. nvcc would make it from the folder's path.
    if [[ $step =~ --module_id_file_name\ \"([^\"]*)\" ]]; then
        printf %s "$FARM_MODULE_ID" >"${BASH_REMATCH[1]}"
        step=${step/ --gen_module_id_file / }
    fi
    [[ $step != *' -E '*'.ii"'* ]] || step+=" -MD -MT x -MF \"\$keep/$((++count)).d\""
    eval "$step" || exit
done 3<<<"$steps"

shopt -s nullglob
if [[ $part != join && $part != all ]]; then
    rm -f "$keep"/*.ii
    mv "$keep"/*_"$part".* "$out/parts/"
elif [ -n "$FARM_OBJECTS" ]; then
    mv "$keep"/*.fatbin "$out/$name.fatbin"
fi

# Every file that was read, for the cache; and a checksum of each that the store does not hold.
listed=("$keep"/*.d)
[ "${#listed[@]}" != 0 ] || exit 0
awk -v cuda="$FARM_WORK/cuda/" -v real="$(cd "$FARM_WORK/cuda" 2>/dev/null && pwd -P)/" \
    -v here="$PWD/" -v inside="$out/read" '{
        gsub(/\\ /, "\001")
        for (i = 1; i <= NF; i++) {
            file = $i
            gsub("\001", " ", file); gsub(/\\#/, "#", file); gsub(/\$\$/, "$", file)
            if (file == "x:" || file == "\\" || seen[file]++) continue
            if (index(file, cuda) == 1 || (real != "/" && index(file, real) == 1)) continue
            if (index(file, here) == 1) file = substr(file, length(here) + 1)
            if (file ~ /^\//) print file; else print file >inside
        }
    }' "${listed[@]}" | tr '\n' '\0' | xargs -0 cksum >"$out/outside"
