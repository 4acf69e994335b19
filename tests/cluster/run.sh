#!/usr/bin/env bash
# Installs the packaged chart on real kubelets that have no pod network, and checks what users rely on.
#
#   tests/cluster/run.sh BINARIES
#
# It needs root and Docker. The cluster lives in namespaces of its own, with its files in memory, so the
# machine's routes and firewall never change and all of it ends with this script.
set -euo pipefail

binaries=$(realpath "${1:?usage: tests/cluster/run.sh BINARIES}")
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/../..

inputs=$(mktemp -d)
tag=test-$$
clean_up() {
  docker image rm "cadastre:$tag" "cadastre-pause:$tag" &>/dev/null || true
  rm -rf "$inputs"
}
trap clean_up EXIT

echo "== Building the image and the release"
"$root/scripts/image.sh" "$binaries" "cadastre:$tag" >/dev/null
echo 'int pause(void); int main(void) { pause(); }' | cc -static -x c -o "$inputs/pause" -
tar --create --directory "$inputs" pause | docker import --change 'ENTRYPOINT ["/pause"]' - "cadastre-pause:$tag" >/dev/null
docker save --output "$inputs/images.tar" "cadastre:$tag" "cadastre-pause:$tag"
"$root/scripts/dist.sh" "$binaries" "$inputs" >/dev/null
tar --extract --strip-components=1 --directory "$inputs" --file "$inputs"/cadastre-*-linux-*.tar.gz

sudo=()
((EUID == 0)) || sudo=(sudo)
"${sudo[@]}" env --ignore-environment PATH="$inputs:$PATH:/usr/sbin:/sbin" INPUTS="$inputs" TAG="$tag" \
  setpriv --pdeathsig KILL unshare --mount --pid --net --ipc --uts --fork --kill-child --mount-proc "$here/story.sh"
