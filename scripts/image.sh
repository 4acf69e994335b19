#!/usr/bin/env bash
# Builds the image from binaries that are already built. It pulls nothing.
#
#   scripts/image.sh BINARIES TAG
set -euo pipefail

binaries=${1:?usage: scripts/image.sh BINARIES TAG}
tag=${2:?usage: scripts/image.sh BINARIES TAG}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
"$root/scripts/rootfs.sh" "$binaries" "$context"
docker build --quiet --force-rm --target local --tag "$tag" --file "$root/Dockerfile" "$context"
