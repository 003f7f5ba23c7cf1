# shellcheck shell=bash
# What `farm shell` runs in place of a job's command.
# shellcheck source=/dev/null
. "$FARM_WORK/prelude.sh"
exec bash --norc
