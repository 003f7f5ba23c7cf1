# shellcheck shell=bash disable=SC2154
# Moving files in and out of the blob cache, in which a file's name is its SHA-256.

farm_lacking_trees() {
    local digest
    for digest; do [ -s "trees/$digest.now" ] || echo "$digest"; done
}

farm_lacking_blobs() {
    local name
    for name; do [ -e "blobs/$name" ] || echo "$name"; done
}

# BYTES: standard input is a tar of blobs. None lands unless all match their names.
farm_receive_blobs() (
    incoming=$farm_root/incoming/$farm_mark
    trap 'cd / && rm -rf "$incoming"' EXIT
    mkdir "$incoming" && cd "$incoming" && tar -xmof - || exit
    printf '%s\0' * | farm_verify "$1" || exit
    printf '%s\0' * | xargs -0 sh -c 'mv -f "$@" ../../blobs/' sh
)

# DIGEST PLAN BYTES
farm_note_plan() {
    echo "$2 $3" >"trees/$1.plan.$farm_mark" && mv -f "trees/$1.plan.$farm_mark" "trees/$1.plan"
}

# FOLDER: five lists, each ended by "MARK:". Files, their hashes in that order, those that can be
# run, empty folders, and links with their targets.
farm_list_outputs() {
    [ -d "$1" ] || { echo "the job's folder is gone" && return 1; }
    [ -d "$1/out" ] || return 0
    (
        set -o pipefail
        end() { printf '%s:' "$farm_mark"; }
        cd "$1/out" && chmod -R u+rX . || exit
        find . -type f -print0 | tee ../outputs && end || exit
        { [ ! -s ../outputs ] || farm_hash <../outputs; } && end || exit
        others=$(find . -mindepth 1 \( -type f -perm -100 -o -type d -empty -o -type l \)) || exit
        [ -n "$others" ] || { end && end && end && exit; }
        find . -type f -perm -100 -print0 && end || exit
        find . -mindepth 1 -type d -empty -print0 && end || exit
        find . -type l -print0 | while IFS= read -r -d '' link; do
            printf '%s\0' "$link" && readlink -n "$link" && printf '\0' || exit
        done && end
    )
}

# NAME...: standard input is a tar that links outputs into the cache. Prints a tar of those named.
farm_send_blobs() {
    # Some are there already, and any that is missing stops the second tar.
    tar -xkmof - 2>/dev/null
    cat >/dev/null
    [ "$#" != 0 ] || return 0
    printf '%s\n' "$@" | (cd blobs && tar -cf - -T - 2>/dev/null) && return
    printf '\n%s\n' "the job's outputs could not be read; is the disk full?"
    return 1
}

farm_discard_blob() {
    rm -f "blobs/$1"
}
