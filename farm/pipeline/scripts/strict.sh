# shellcheck shell=bash
# Runs a recipe's commands, from the file $1, so that the first failure ends them.

# shellcheck source=/dev/null
. "$FARM_WORK/pipes.sh"

# Notes the innermost failed command, with the status of each part if it was a pipe.
farm_failed() {
    [[ $- == *e* && ${BASH_SOURCE[1]} == "$farm_commands" ]] || return 0
    echo "$*" >"$FARM_WORK/out/failed"
}

farm_commands=$1
set --
trap 'farm_failed "$LINENO" "${PIPESTATUS[@]}"' ERR
set -eE -o pipefail
shopt -s inherit_errexit 2>/dev/null || true
# shellcheck source=/dev/null
. "$farm_commands"
