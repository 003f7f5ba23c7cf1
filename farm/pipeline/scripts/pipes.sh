# shellcheck shell=bash
# What farm.pipeline.pipes wraps the writers of a pipe in.

farm_forgive() {
    return $(($1 == 141 ? 0 : $1))
}

# A command that writes into a pipe. The subshell is what SIGPIPE kills, also for a builtin.
farm_writer() {
    local farm_e=$-
    set +e
    (
        [[ $farm_e != *e* ]] || set -e
        "$@"
    )
    farm_forgive $?
}
