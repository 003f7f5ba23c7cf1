#!/usr/bin/env bash
# One smoke test: verify and unpack the release, then launch it in the room, in each mode.
# It only gathers what happened, under out/. It exits non-zero when it could not do even that.
# With the argument `shell`, it opens a shell in the room instead of launching.
# shellcheck disable=SC2154  # the settings come from job.sh
set -euo pipefail
cd "$FARM_WORK"
mkdir -p out
# shellcheck source=/dev/null
. ./job.sh
# shellcheck source=farm/pipeline/scripts/smoke-unpack.sh
. ./smoke-unpack.sh

folder="install/my apps é中/$name"
launches=0
TIMEFORMAT=%R

# The release cannot be launched at all.
refuse() {
  echo "$1" | tee out/refused
  exit 0
}

# in_room RECORD OPTIONS... -- SCRIPT ARGUMENTS...: a word that starts with @ is a path in the room.
in_room() {
  local record=out/$1 options=()
  shift
  while [ "$1" != -- ]; do options+=("$1") && shift; done
  shift
  for input in $inputs; do options+=(--read "$input"); done
  # shellcheck disable=SC2016  # expanded in the room
  { time bash "$FARM_ROOM" run "${options[@]}" --write scratch -- /bin/sh -c '
      for word; do
        case $word in @*) word=$FARM_TOP/${word#@} ;; esac
        set -- "$@" "$word" && shift
      done
      exec /bin/sh "$@"' room "$@" 2>"$record.notes" </dev/null |
    tail -c "$output_limit" >"$record.output"; } 2>"$record.seconds" || true
  tail -c 6000 "$record.output" | awk '{ print "  " $0 }'
  awk '{ print "  [" $0 "]" }' "$record.notes"
  grep -q '^status=' "$record.notes" || exit 1
}

fresh_scratch() {
  chmod -R u+rwX scratch 2>/dev/null || true
  rm -rf scratch
  mkdir scratch
}

# launch MODE [VARIANT]; fails unless the program exited 0.
launch() {
  record=$((++launches)).$1.${2:-}
  echo "launch: $program, $1${2:+, $2}"
  [ "${2:-}" = warm ] || fresh_scratch
  in_room "$record" --read install --program "$folder/$program" -- \
    @test/smoke-launch.sh "@test/test${3:-}.sh" "$1" "@$folder" @scratch
  grep -qx status=0 "out/$record.notes" && ! grep -q '^t[a-z]*=' "out/$record.notes"
}

timed_out() { grep -q '^timeout=' "out/$record.notes"; }

unpack() {
  local index top
  for index in "${!archives[@]}"; do
    extract "archives/${archives[index]}" "${formats[index]}" "unpacked/$index" ||
      refuse "${archives[index]} cannot be unpacked"
    top=$(top_folder "unpacked/$index" "$program")
    check_files "$top" || refuse "${archives[index]} does not match its own SHA256SUMS"
    add_to "$folder" "$top"
  done
}

install_wheels() {
  echo "installing ${archives[*]}"
  mkdir -p install
  in_room wheel --read archives --write install -- \
    @test/smoke-wheel.sh "$python" "@$folder" ${requirements[@]+"${requirements[@]}"}
  if grep -qx status=install out/wheel.notes; then refuse "${archives[0]} cannot be installed"; fi
  if grep -qx status=symbols out/wheel.notes; then
    refuse "${archives[0]} needs what neither its requirements nor a clean host provide"
  fi
}

bash "$FARM_ROOM" open | tee out/room

for index in "${!archives[@]}"; do
  has_hash "archives/${archives[index]}" "${hashes[index]}" ||
    { echo "${archives[index]} was damaged on its way to this node" && exit 1; }
done
fresh_scratch
if [ -n "$python" ]; then install_wheels; else unpack; fi

if [ "${1:-}" = shell ]; then
  options=()
  for input in $inputs install; do options+=(--read "$input"); done
  # shellcheck disable=SC2016  # expanded in the room
  exec bash "$FARM_ROOM" run "${options[@]}" --write scratch --terminal -- /bin/sh -c '
    top=$FARM_TOP FARM_INSTALL=$FARM_TOP/$1
    . "$top/test/test.sh" && set_environment && cd "$FARM_INSTALL" && HOME=$top/scratch exec sh -i
  ' room "$folder"
fi

[ -e "$folder/$program" ] || [ -L "$folder/$program" ] || refuse "${archives[0]} has no $program"
if [ ${#symbols[@]} != 0 ] && symbol=$(missing_symbol "$folder/$program" "${symbols[@]}"); then
  refuse "$program in ${archives[0]} lacks the symbol $symbol"
fi

started=
for mode in $modes; do
  if launch "$mode"; then
    if [ "$mode" = absolute ]; then
      started=yes
      [ -z "$warm" ] || launch absolute warm || true
    fi
  elif timed_out; then
    exit 0
  fi
done

gpu=$(sed -n 's/^gpu=//p' out/room)
if [ -n "$started" ]; then
  case " $without_jit " in
    " all " | *" ${gpu:-none} "*) launch absolute no-jit -no-jit || true ;;
  esac
elif [ -z "$python" ]; then
  # Tells a program that chokes on its folder's name from one that starts nowhere.
  mv "$folder" install/plain
  folder=install/plain
  launch absolute plain-path || true
fi
