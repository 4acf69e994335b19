#!/usr/bin/env bash
# Copies every service's binary, without its symbols, from a Cargo output folder.
#
#   scripts/binaries.sh FROM TO
set -euo pipefail

from=${1:?usage: scripts/binaries.sh FROM TO}
to=${2:?usage: scripts/binaries.sh FROM TO}

for service in "$(dirname "${BASH_SOURCE[0]}")"/../services/*/; do
  name=$(basename "$service")
  if [[ ! -x $from/$name ]]; then
    echo "$from/$name is missing: run \`cargo build --workspace\`" >&2
    exit 1
  fi
  install -D --strip "$from/$name" "$to/$name"
done
