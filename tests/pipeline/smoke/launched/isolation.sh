#!/bin/sh
# Looks around from inside a room. The argument is a file that the node has.
broken() { echo "not isolated: $1" && exit 1; }
[ "$(id -u)" != 0 ] || broken root
[ ! -e "$1" ] || broken "the node's files"
for path in /usr/local/cuda /usr/include/stdio.h /usr/bin/gcc /usr/bin/python3 /dev/nvidiactl; do
  [ ! -e "$path" ] || broken "$path"
done
for folder in "$(dirname "$(readlink -f "$0")")" /usr/lib /; do
  ! touch "$folder/written" 2>/dev/null || broken "$folder can be written"
done
# shellcheck disable=SC2010
[ -z "$(ls -A "$HOME" | grep -v warm)$(ls -A /tmp)" ] || broken "HOME or /tmp is not empty"
[ ! -e "$HOME/warm" ] || [ "$0" = "$(readlink -f "$0")" ] || broken "HOME outlives a launch"
touch "$HOME/warm" /tmp/used || broken "HOME or /tmp cannot be written"
! env | grep -Ev '^(HOME|TMPDIR|PATH|PWD|OLDPWD|SHLVL|_)=' || broken "the environment"
[ "$(grep -c '' /proc/net/route)" -le 1 ] || broken "the network"
echo isolated
