# shellcheck shell=bash
# SUFFIX: prints a line now, and whenever a job with that suffix ends, until standard input closes.

read -r _ || exit
pipe=incoming/listener-$$-$RANDOM$1
mkfifo "$pipe" || exit
trap 'rm -f "$pipe"; kill "$!"' EXIT
exec 3<>"$pipe"
echo
cat <&3 &
read -r _
