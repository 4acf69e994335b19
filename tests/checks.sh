# shellcheck shell=bash
# Waiting and asserting, for the tests that are shell scripts.

# Only a failing run spends it, so it suits a busy machine.
PATIENCE=${PATIENCE:-180}

step() {
  printf '== %3d s  %s\n' "$SECONDS" "$*"
}

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# eventually COMMAND…: repeats it until it succeeds.
eventually() {
  local output deadline=$((SECONDS + PATIENCE))
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "waited $PATIENCE s for \`$*\`: $output"
    sleep 1
  done
}

# prints TEXT COMMAND…: succeeds if that is just what the command prints.
prints() {
  local output
  output=$("${@:2}") || return
  [[ $output == "$1" ]] || { echo "\`${*:2}\` printed '$output', not '$1'" >&2 && return 1; }
}

# says TEXT COMMAND…: succeeds if what the command prints includes TEXT.
says() {
  local output
  output=$("${@:2}") || return
  [[ $output == *"$1"* ]] || { echo "\`${*:2}\` did not say '$1': $output" >&2 && return 1; }
}

# refuses TEXT COMMAND…: succeeds if the command fails and says TEXT.
refuses() {
  local output
  if output=$("${@:2}" 2>&1); then fail "\`${*:2}\` succeeded: $output"; fi
  [[ $output == *"$1"* ]] || fail "\`${*:2}\` failed without saying '$1': $output"
}
