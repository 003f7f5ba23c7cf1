# shellcheck shell=bash
# Locks are flock(2) on open files, so the kernel frees them when their holders end, however they
# end. They are held on descriptors from 20 up to $farm_fd.

farm_fd=${FARM_LAST_LOCK:-19}

# -x|-s|-xn DESCRIPTOR
farm_flock() {
    if command -v flock >/dev/null; then
        flock "$1" "$2"
    else
        perl -e 'my %how = ("-s", 1, "-x", 2, "-xn", 6);
            flock(STDIN, $how{$ARGV[0]}) or exit 1' -- "$1" <&"$2"
    fi
}

# -x|-s|-xn '<'|'>>' FILE: gives 1 if another holds it, and 2 if it cannot be opened.
farm_hold() {
    local fd=$((farm_fd + 1))
    [ "$fd" != 255 ] || fd=256 # bash reads its script from 255
    eval "exec $fd$2\"\$3\"" || return 2
    if ! farm_flock "$1" "$fd"; then
        eval "exec $fd>&-"
        return 1
    fi
    farm_fd=$fd
}

farm_release_all() {
    while [ "$farm_fd" -ge 20 ]; do
        [ "$farm_fd" = 255 ] || eval "exec $farm_fd>&-"
        farm_fd=$((farm_fd - 1))
    done
}
