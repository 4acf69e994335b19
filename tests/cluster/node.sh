#!/usr/bin/env bash
# One Node: containerd and a kubelet. lab.sh starts it in network, mount and UTS namespaces of its own.
#
#   node.sh NAME ADDRESS
set -euo pipefail

name=$1 address=$2
dir=$LAB/$name
hostname "$name"

mount --make-rshared /
for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs "$folder"; done

# The kernel's settings and control groups are the machine's, so the kubelet may only read them. It
# insists on three values, which it finds in plain files. Network settings belong to the namespace.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
findmnt --raw --noheadings --output TARGET --types cgroup,cgroup2 | xargs -n 1 mount -o remount,bind,ro
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
  file=$(mktemp -p "$dir")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' >"$dir/runc"
chmod +x "$dir/runc"
cat >"$dir/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/library/cadastre-pause:$TAG"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = { bin_dir = "$(dirname "$(command -v cnitool)")/../lib/cni", conf_dir = "$dir/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = { BinaryName = "$dir/runc" }
TOML
containerd --config "$dir/containerd.toml" &
until ctr version &>/dev/null; do sleep 0.2; done
ctr --namespace k8s.io images import "$INPUTS/images.tar"

cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $LAB/serving.crt}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $LAB/serving.crt
tlsPrivateKeyFile: $LAB/serving.key
featureGates: {KubeletInUserNamespace: true}
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: "0%"}
failSwapOn: false
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
nodeStatusUpdateFrequency: 2s
resolvConf: ""
syncFrequency: 5s
volumePluginDir: $dir/volume-plugins
YAML
exec kubelet --config="$dir/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip="$address" --oom-score-adj=0
