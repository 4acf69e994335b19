#!/usr/bin/env bash
# OVN's databases and ovn-northd, with one switch. There is no chassis, so no packet flows.
set -euo pipefail

export OVS_RUNDIR=/run/ovn OVN_RUNDIR=/run/ovn
cd /run/ovn
for entry in nb:6641 sb:6642; do
  name=${entry%:*}
  ovsdb-tool create "$name.db" "/usr/share/ovn/ovn-$name.ovsschema"
  ovsdb-server "$name.db" --detach --no-chdir --remote="ptcp:${entry#*:}"
done
ovn-nbctl ls-add pods
exec ovn-northd
