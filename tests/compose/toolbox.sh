#!/usr/bin/env bash
# Builds, from this machine's programs, one image that stands in for all that the playground would pull.
#
#   tests/compose/toolbox.sh TAG
set -euo pipefail
umask 022

tag=${1:?usage: tests/compose/toolbox.sh TAG}
ovn=$(dirname "$(command -v ovsdb-tool)")/../ovn
PATH=$PATH:/usr/sbin:/sbin

rootfs=$(mktemp -d)
trap 'rm -rf "$rootfs"' EXIT
chmod 755 "$rootfs"
mkdir -p "$rootfs"/{bin,tmp,usr/lib,usr/share}

for name in bash cat chown ip sleep etcd kube-apiserver kubectl prometheus; do
  cp "$(command -v "$name")" "$rootfs/bin"
done
cp /usr/bin/openssl "$ovn"/usr/bin/{ovn-nbctl,ovn-sbctl,ovn-northd,ovsdb-tool} "$ovn/usr/sbin/ovsdb-server" "$rootfs/bin"
cp -r "$ovn/usr/share/ovn" "$rootfs/usr/share"

# ldd fails on the static ones. It names the loader by its path, and a library as NAME => PATH.
{ LD_LIBRARY_PATH=$ovn/usr/lib/$(uname -m)-linux-gnu:$ovn/lib/$(uname -m)-linux-gnu ldd "$rootfs"/bin/* 2>/dev/null || true; } |
  awk '/^\t\// { print $1, $1 } /^\t[^\/].* => \// { print $3, "/usr/lib/" $1 }' | sort -u |
  while read -r from to; do install -D "$from" "$rootfs$to"; done

tar --create --owner=0 --group=0 --directory "$rootfs" . | docker import --change 'ENV PATH=/bin' - "$tag"
