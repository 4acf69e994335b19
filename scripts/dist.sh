#!/usr/bin/env bash
# Packs a release: a tarball of the binaries, the chart, and their checksums.
#
#   scripts/dist.sh BINARIES FOLDER
set -euo pipefail

binaries=${1:?usage: scripts/dist.sh BINARIES FOLDER}
dist=${2:?usage: scripts/dist.sh BINARIES FOLDER}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
"$root/scripts/binaries.sh" "$binaries" "$stage/files"
cp "$root/LICENSE" "$stage/files"
version=$("$stage/files/allocator" --version | cut -d ' ' -f 2)
name=cadastre-$version-linux-$(uname -m)
mv "$stage/files" "$stage/$name"

mkdir -p "$dist"
tar --create --gzip --sort=name --owner=0 --group=0 --file "$dist/$name.tar.gz" --directory "$stage" "$name"
helm package "$root/charts/cadastre" --destination "$dist" >/dev/null
cd "$dist"
sha256sum "$name.tar.gz" "cadastre-$version.tgz" | tee SHA256SUMS
