#!/usr/bin/env bash
# Puts this container on the sample Nodes' subnet, by a link that leads nowhere, so that the kernel
# accepts them as next hops.
set -euo pipefail

ip -batch - <<BATCH
link add nodes type veth peer name nowhere
address add 10.0.0.1/24 dev nodes
link set nowhere up
link set nodes up
BATCH
exec sleep infinity
