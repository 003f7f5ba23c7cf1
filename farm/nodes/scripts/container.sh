# shellcheck shell=bash disable=SC2154,SC2034
# Running a job's command in a container.

farm_docker_options=()

# SOURCE TARGET [,OPTION]
farm_mount() {
    farm_docker_options+=(--mount "type=bind,\"source=${1//\"/\"\"}\",\"target=$2\"${3-}")
}

# The container's first process. Variables come on standard input, where `docker inspect` cannot
# show them. It writes the status down itself: without that file, it was the engine that ended.
# shellcheck disable=SC2016
farm_container_entry='
    exec 2>&1
    eval "$(cat)"
    trap "exit 143" TERM
    set -m
    "$@" </dev/null &
    wait "$!" 2>/dev/null
    status=$?
    echo "$status" >/farm/state/status
    exit "$status"'

farm_choose_container_options() {
    local user=$UID:${GROUPS[0]} engine
    mkdir -p "$farm_dir/state" "$farm_dir/home" || return
    engine=$(docker info --format '{{.SecurityOptions}} {{json .}}') || return
    # A rootless engine maps the container's root to our user.
    case $engine in *name=rootless*) user=0:0 ;; esac
    farm_mount "$farm_work" /farm/work
    farm_mount "$farm_cache" /farm/cache
    farm_mount "$farm_dir/state" /farm/state
    farm_mount "$farm_dir/home" /farm/home
    farm_docker_options+=(
        --label "farm.attempt=${farm_dir##*/}" --name "farm-${farm_dir##*/}" --hostname farm
        --user "$user" --security-opt no-new-privileges --log-driver none --workdir /farm/work
        --env "FARM_ATTEMPT=${farm_dir##*/}" --env HOME=/farm/home --env USER=farm
        --env FARM_WORK=/farm/work --env FARM_CACHE=/farm/cache --env "FARM_GPU=$farm_gpu"
        --entrypoint bash
    )
    if [ "$farm_memory" != 0 ]; then
        farm_docker_options+=(--memory "${farm_memory}m" --memory-swap "${farm_memory}m")
    fi
    if [ -z "$farm_gpu" ]; then
        farm_docker_options+=(--env NVIDIA_VISIBLE_DEVICES=void)
    elif [[ $engine == *"nvidia.com/gpu=$farm_gpu"* ]]; then
        farm_docker_options+=(--device "nvidia.com/gpu=$farm_gpu" --env NVIDIA_VISIBLE_DEVICES=void)
    else
        farm_docker_options+=(--gpus "device=$farm_gpu" --env "NVIDIA_VISIBLE_DEVICES=$farm_gpu")
    fi
}

farm_exec_in_container() {
    exec docker run --interactive "${farm_docker_options[@]}" "$farm_image" \
        -c "$farm_container_entry" farm "${farm_command[@]}" 2>"$farm_dir/trouble" \
        < <(printf '%s\n' "$farm_exports" "$farm_secrets")
}

farm_shell_in_container() {
    [ ! -t 0 ] || farm_docker_options+=(--tty)
    docker run --interactive "${farm_docker_options[@]}" "$farm_image" \
        -c "$farm_exports"$'\n''exec bash --norc'
}

# After the client has ended with $farm_status: was that the command's own doing?
farm_judge_container() {
    [ "$farm_status" != 0 ] || [ ! -s "$farm_dir/state/status" ] || return 0
    farm_within 30 docker inspect --format '{{.State.OOMKilled}}' "farm-${farm_dir##*/}"
    if [ "$farm_said" = true ]; then
        farm_ended_by=memory
    elif [ ! -s "$farm_dir/state/status" ] || [ "$farm_said" != false ]; then
        farm_fault=$(grep -Ev '^WARNING|--help' "$farm_dir/trouble" | tail -n 2)
        farm_fault="Docker did not run the container to its end${farm_fault:+: }$farm_fault"
    fi
}

# FOLDER: remove the job's containers, if it may have any.
farm_remove_containers() {
    [ -e "$1/containers" ] || return 0
    farm_within 30 docker ps --all --quiet --filter "label=farm.attempt=${1##*/}" || return
    # shellcheck disable=SC2086
    [ -z "$farm_said" ] || farm_within 60 docker rm --force --volumes $farm_said || return
    rm -f "$1/containers"
}
