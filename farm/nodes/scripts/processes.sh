# shellcheck shell=bash disable=SC2034
# Finding and ending processes. What a poll calls starts no program where there is a /proc.

# SECONDS COMMAND...: sets farm_said to its output, and gives its status or 124. Unlike timeout(1),
# this does not wait for a process that is stuck in a driver and cannot be killed.
farm_within() {
    local seconds=$1 pid status
    shift
    farm_said=
    {
        read -r pid
        if IFS= read -r -d '' -t "$seconds" farm_said; then
            read -r status
        else
            kill -KILL -- "-$pid" 2>/dev/null
            status=124
        fi
    } < <(
        exec </dev/null 2>/dev/null
        set -m
        sh -c 'echo "$$"; exec "$@" 2>&1' sh "$@" &
        wait "$!"
        printf '\0%s\n' "$?"
    )
    farm_said=${farm_said%$'\n'}
    return "${status:-1}"
}

# Sets farm_boot to a word that changes when this machine restarts.
farm_read_boot() {
    { read -r farm_boot </proc/sys/kernel/random/boot_id; } 2>/dev/null ||
        farm_boot=$(sysctl -n kern.bootsessionuuid 2>/dev/null) || farm_boot=unknown
}

# PID: sets farm_identity to what tells this process from any other that had or will have its pid,
# also across a reboot. Fails if it has ended.
farm_identify() {
    local stat
    if [ -d /proc/self ]; then
        { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
        farm_read_boot
        # shellcheck disable=SC2086
        set -- ${stat##*) }
        farm_identity=$farm_boot/${20}
    else
        # shellcheck disable=SC2046
        set -- $(ps -o state= -o lstart= -p "$1")
        farm_identity=${*:2}
    fi
    case ${1:-Z} in Z* | X*) return 1 ;; esac
}

# FOLDER: is the job's runner still there? Sets farm_pid.
farm_runner_lives() {
    local identity
    { read -r farm_pid identity <"$1/pid"; } 2>/dev/null &&
        farm_identify "$farm_pid" && [ "$farm_identity" = "$identity" ]
}

# FOLDER: sets farm_found to the processes that bear one of the job's two marks, which a daemon
# keeps when it leaves its parent and its group: $FARM_ATTEMPT, and descriptor 9.
farm_find_marked() {
    local path mark=FARM_ATTEMPT=${1##*/}
    farm_found=' '
    if [ -d /proc/self ]; then
        for path in /proc/[0-9]*; do
            [ ! "$path/fd/9" -ef "$1/job.sh" ] || farm_found="$farm_found${path#/proc/} "
        done
        # shellcheck disable=SC2013
        for path in $(grep -lsF "$mark" /proc/[0-9]*/environ); do
            path=${path#/proc/}
            case $farm_found in *" ${path%/*} "*) ;; *) farm_found="$farm_found${path%/*} " ;; esac
        done
    else
        farm_found=" $(ps -axEww -o pid= -o command= |
            awk -v name="${1##*/}" 'index($0, "FARM_ATTEMPT=" name) { printf "%s ", $1 }')"
    fi
}

# Prints "PID PARENT GROUP STATE" for every process.
farm_list_processes() {
    if [ -d /proc/self ]; then
        cat /proc/[0-9]*/stat 2>/dev/null | awk '{ pid = $1; sub(/.*\) /, ""); print pid, $2, $3, $1 }'
    else
        ps -ax -o pid= -o ppid= -o pgid= -o state=
    fi
}

# FOLDER [GROUP]: sets farm_found to the marked processes, the group, and all their descendants.
farm_find_tree() {
    farm_find_marked "$1"
    farm_found=$(farm_list_processes | awk -v marked="$farm_found" -v group="${2:-none}" '
        $4 !~ /^Z/ { parent[$1] = $2; if ($3 == group || index(marked, " " $1 " ")) ours[$1] = 1 }
        END {
            do {
                grew = 0
                for (pid in parent) if (!(pid in ours) && parent[pid] in ours) ours[pid] = grew = 1
            } while (grew)
            for (pid in ours) printf "%s ", pid
        }')
}

# FOLDER [GROUP]: ask the job's processes to end, and after some three seconds make them.
farm_end_tree() {
    local round=0 signal=TERM
    while farm_find_tree "$@" && [ -n "$farm_found" ] && [ "$round" -lt 60 ]; do
        # shellcheck disable=SC2086
        kill "-$signal" $farm_found 2>/dev/null
        round=$((round + 1))
        if [ "$round" -lt 20 ]; then signal=0; else signal=KILL; fi
        sleep 0.1
    done
}
