#!/usr/bin/env bash
# Fills a folder with the image's files: the binaries, the libraries that they load, and the public
# certificate authorities, which Azure's endpoints need.
#
#   scripts/rootfs.sh BINARIES FOLDER
set -euo pipefail
umask 022

binaries=${1:?usage: scripts/rootfs.sh BINARIES FOLDER}
rootfs=${2:?usage: scripts/rootfs.sh BINARIES FOLDER}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

"$root/scripts/binaries.sh" "$binaries" "$rootfs/usr/local/bin"
ldd "$rootfs"/usr/local/bin/* | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u |
  while read -r library; do install -D "$library" "$rootfs$library"; done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$root/LICENSE" "$rootfs/usr/share/doc/cadastre/LICENSE"
chmod 755 "$rootfs"
