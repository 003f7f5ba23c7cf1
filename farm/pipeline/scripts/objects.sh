# shellcheck shell=bash disable=SC2154,SC2030,SC2031
# Whole objects of nvcc, kept beside the files that each was made from. sccache keeps only nvcc's
# inner steps, and preprocesses once an arch to find them, which is much of a small kernel's time.

# COMMAND...: succeeds if the call gives one object and a full list of what it read, and no more.
farm_can_keep() {
    local word before='' lists='' compiles=''
    object='' depfile='' named=() roots=("$FARM_WORK/src" /usr/include /usr/local/include)
    for word in "${@:2}"; do
        case $before in
        -o) object=$word ;;
        -MF | --dependency-output) depfile=$word ;;
        -MT) ;;
        -optf | --options-file) [ -f "$word" ] && named+=("$word") || return ;;
        *) [ ! -f "${word#-*=}" ] || named+=("${word#-*=}") ;;
        esac
        before=$word
    done
    while IFS= read -r word; do
        case $word in
        -MD | --generate-dependencies-with-compile) lists=yes ;;
        -c | -dc) compiles=yes ;;
        -*keep* | -*save-temps* | -time | --time* | -*time-trace* | -*split-dwarf* | -*coverage* | -*profile* | -*plugin*) return 1 ;;
        -odir* | --output-dir* | -optf=* | --options-file=* | @* | -*dump* | -*stack-usage*) return 1 ;;
        esac
        word=${word#-I} word=${word#-isystem=}
        [[ $word != /* || $word == "$FARM_WORK"/* || ! -d $word ]] || roots+=("$word")
    done < <(farm_words "$@")
    [ -n "$object" ] && [ -n "$depfile" ] && [ -n "$lists" ] && [ -n "$compiles" ] || return
    word=$(printf '%s/%s' "$PWD" "$object" | sha256sum) || return
    entry=$FARM_OBJECTS_KEPT/${word%% *}
    context=$(farm_context "$@")
} 2>/dev/null

# COMMAND...: its words, with those of its options files and of nvcc's variables.
farm_words() {
    local word before=''
    for word; do
        printf '%s\n' "$word"
        [[ $before != -optf && $before != --options-file ]] || cat "$word"
        before=$word
    done | cat - <(echo " ${NVCC_PREPEND_FLAGS-} ${NVCC_APPEND_FLAGS-}") | tr -d '"' | tr -s ' \t' '\n'
}

farm_context() {
    printf '%q\n' "$PWD" "$@"
    env | grep -E '^(NVCC_|CUDAFE_|PTXAS_|NVVM|GCC_|SCCACHE_C_CUSTOM|[A-Z_]*INCLUDE|C?PATH=|COMPILER_PATH)' | sort
    "$1" --version && sha256sum -- "${named[@]}" </dev/null
}

# NAMES: every file that has one of these names. A new one could hide a header that was read.
farm_namesakes() {
    find -H "${roots[@]}" ! -type d | awk -F/ 'NR == FNR { named[$NF]; next } $NF in named' "$1" - |
        LC_ALL=C sort
}

farm_restore_object() {
    [ -e "$entry/whole" ] && [ "$context" = "$(<"$entry/context")" ] &&
        sha256sum --check --status "$entry/read" &&
        [ "$(xargs -0 cksum <"$entry/outside")" = "$(<"$entry/checksums")" ] &&
        [ "$(farm_namesakes "$entry/names")" = "$(<"$entry/namesakes")" ] &&
        (cd "$entry" && sha256sum --check --status whole) &&
        cp "$entry/object" "$object" && cp "$entry/depfile" "$depfile" && touch "$entry"
} 2>/dev/null

# COMMAND...: compiles through sccache, which would preprocess every arch once more just for the
# dependency file. So gcc is asked to note what each of the real steps reads.
farm_compile_and_list() (
    command=() sources=() target=$object before='' noted=$PWD/.farm-read.$$
    for word; do
        case $before/$word in
        -MT/*) target=$word ;;
        -MF/* | --dependency-output/*) ;;
        *)
            case $word in
            -MD | -MF | -MT | --generate-dependencies-with-compile | --dependency-output) ;;
            -M* | --dependency* | --generate-dependency*) through_sccache "$@" ;;
            *.cu | *.cpp) command+=("$word") && sources+=("$word") ;;
            *) command+=("$word") ;;
            esac
            ;;
        esac
        before=$word
    done
    [[ ${#sources[@]} == 1 && $PWD$target${sources[0]} != *[\ \$\#]* ]] || through_sccache "$@"
    trap 'rm -f "$noted"' EXIT
    (export SUNPRO_DEPENDENCIES="$noted x" && through_sccache "${command[@]}") || exit
    # It is not gcc, a name has a space, or two steps wrote at once. The steps are now hits.
    farm_write_depfile 2>/dev/null || (through_sccache "$@" >/dev/null 2>&1)
)

farm_write_depfile() {
    local file
    [ -s "$noted" ] || return
    {
        printf '%s : %s' "$target" "${sources[0]}"
        while IFS= read -r file; do
            [[ -n $file && $file != x: && $file != \\ && $file != */sccache_nvcc* ]] || continue
            [ -f "$file" ] || return
            printf ' \\\n    %s' "$file"
        done < <(tr -s ' ' '\n' <"$noted" | LC_ALL=C sort -u)
        echo
    } >"$depfile"
}

# SAID
farm_keep_object() (
    set -o pipefail
    local asked='__has_include(_next)? *\( *[<"][^>"]*|__(DATE|TIME|TIMESTAMP)__' files=() inside=()
    while IFS= read -r word; do
        [[ -z $word || $word == *: ]] || files+=("$word")
    done < <(sed '1s/^[^:]*://; s/\\$//' "$depfile" | tr -s ' \t' '\n')
    [ "${#files[@]}" != 0 ] && rm -rf "$entry" && mkdir -p "$entry" || exit
    { printf '%s\n' "${files[@]}" && grep -ohE "$asked" -- "${files[@]}" | tr '<"' //; } >"$entry/names"
    # The node's and the toolkit's headers are many megabytes, so a quick checksum serves for them.
    for word in "${files[@]}"; do
        if [[ $word == /* && $word != "$FARM_WORK"/src/* ]]; then printf '%s\0' "$word"; else inside+=("$word"); fi
    done >"$entry/outside"
    ! grep -qE '^__(DATE|TIME)' "$entry/names" &&
        xargs -0 cksum <"$entry/outside" >"$entry/checksums" &&
        sha256sum -- "${inside[@]}" "$entry/checksums" >"$entry/read" &&
        cp "$object" "$entry/object" && cp "$depfile" "$entry/depfile" || exit
    farm_namesakes "$entry/names" >"$entry/namesakes"
    printf '%s' "$context" >"$entry/context" && printf '%s' "$1" >"$entry/said" && cd "$entry" &&
        sha256sum context read outside names namesakes object depfile said >sums && mv sums whole
) 2>/dev/null
