# shellcheck shell=bash disable=SC2154
# dist.sh scheduler|server ADDRESS: a part of sccache-dist that serves one build. Each ends by
# itself after that build, even if the controller is gone.
set -e
# shellcheck source=/dev/null
. "$FARM_WORK/sccache.sh"
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export SCCACHE_NO_DAEMON=1 SCCACHE_LOG=error
umask 077

quoted() {
    local text=${1//\\/\\\\}
    printf '"%s"' "${text//\"/\\\"}"
}

# The build holds a lock on this file for as long as it runs.
build_lives() {
    [ -e "$lifeline" ] && ! flock -n "$lifeline" true
}

# PID CHECK: until the check has failed for some ten seconds. Fails if the process ends first.
serve_while() {
    local misses=0
    while [ "$misses" -lt 5 ]; do
        sleep 2
        kill -0 "$1" 2>/dev/null || return 1
        if "$2"; then misses=0; else misses=$((misses + 1)); fi
    done
}

run_scheduler() {
    lifeline=$FARM_CACHE/compiles/$FARM_DIST_NAME.lives
    trap 'rm -f "$lifeline"' EXIT
    cat >config <<END
public_addr = "$FARM_DIST_SCHEDULER"
client_auth = { type = "token", token = "$FARM_DIST_TOKEN" }
server_auth = { type = "token", token = "$FARM_DIST_TOKEN" }
END
    dist/sccache-dist scheduler --config config &
    farm_wait_for 60 build_lives
    serve_while "$!" build_lives
}

run_server() {
    local bwrap as_root=()
    bwrap=$(command -v bwrap) || { echo "it lacks bubblewrap" && return 1; }
    FARM_CACHE_NAME=lent farm_take_cache
    cat >config <<END
public_addr = "$1"
scheduler_url = "http://$FARM_DIST_SCHEDULER"
scheduler_auth = { type = "token", token = "$FARM_DIST_TOKEN" }
cache_dir = $(quoted "$farm_compiles/toolchains")
builder = { type = "overlay", build_dir = $(quoted "$PWD/builds"), bwrap_path = $(quoted "$bwrap") }
END
    # It insists on being root, to mount overlays. The root of a user namespace will do.
    [ "$UID" = 0 ] || as_root=(unshare --map-root-user --mount)
    if ! farm_wait_for 60 farm_scheduler_answers; then
        echo "it cannot reach the scheduler at $FARM_DIST_SCHEDULER"
        return 1
    fi
    "${as_root[@]}" dist/sccache-dist server --config config &
    serve_while "$!" farm_scheduler_answers
}

"run_$1" "$2"
