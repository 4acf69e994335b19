# shellcheck shell=bash
# The cluster that story.sh uses: a control plane on a bridge, and Nodes that plug into it.

# Mounted over with a tmpfs, in this mount namespace only.
export LAB=$INPUTS/lab
export HOME=$LAB KUBECONFIG=$LAB/admin.kubeconfig TMPDIR=$LAB
CONTROL_PLANE=192.0.2.254

# daemon NAME COMMAND…
daemon() {
  "${@:2}" &>"$LAB/$1.log" &
}

show_state() {
  local pod
  kubectl get nodes,pods --all-namespaces --output wide
  kubectl get events --all-namespaces --field-selector type=Warning | tail -n 20
  for pod in $(kubectl --namespace cadastre-system get pods --output name); do
    echo "---- $pod"
    kubectl --namespace cadastre-system logs --tail 15 "$pod"
  done
  tail -n 8 "$LAB"/*.log
}

# write_kubeconfig USER GROUP
write_kubeconfig() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$1,$1,$2" >>"$LAB/tokens.csv"
  cat >"$LAB/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://$CONTROL_PLANE", certificate-authority: $LAB/serving.crt}}]
users: [{name: lab, user: {token: "$token"}}]
YAML
}

start_control_plane() {
  mkdir "$LAB"
  mount -t tmpfs tmpfs "$LAB"
  mount -t tmpfs tmpfs /run
  cd "$LAB" || return
  trap '(($? == 0)) || (set +e; show_state) >&2' EXIT

  ip link set lo up
  ip link add lab up type bridge
  ip address add "$CONTROL_PLANE/24" dev lab
  # Stands in for kube-proxy: the address of the `kubernetes` Service is the API server's own.
  ip address add 10.96.0.1/32 dev lab

  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout serving.key -out serving.crt \
    -subj /CN=lab -addext "subjectAltName=IP:$CONTROL_PLANE,IP:10.96.0.1,DNS:kubernetes.default.svc" \
    -addext basicConstraints=critical,CA:FALSE 2>/dev/null
  openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
  write_kubeconfig admin system:masters
  write_kubeconfig alice network-admins
  write_kubeconfig bob noc
  write_kubeconfig carol developers

  # Every refusal of one of the chart's ServiceAccounts goes on record.
  cat >audit.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts:cadastre-system"]}]
YAML
  daemon etcd etcd --data-dir etcd
  daemon kube-apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=443 \
    --advertise-address="$CONTROL_PLANE" --tls-cert-file=serving.crt --tls-private-key-file=serving.key \
    --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP \
    --kubelet-client-certificate=serving.crt --kubelet-client-key=serving.key \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --audit-policy-file=audit.yaml --audit-log-path=audit.json
  eventually kubectl get --raw /readyz
  daemon kube-controller-manager kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false \
    --secure-port=0 --allocate-node-cidrs=false --root-ca-file=serving.crt --flex-volume-plugin-dir=volume-plugins
  daemon kube-scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

# start_node N: node-N, at 192.0.2.N.
start_node() {
  local name=node-$1
  mkdir -p "$LAB/$name/cni"
  ip netns add "$name"
  ip link add "$name" up master lab type veth peer name eth0 netns "$name"
  ip -netns "$name" -batch - <<BATCH
link set lo up
link set eth0 up
address add 192.0.2.$1/24 dev eth0
route add 10.96.0.1 via $CONTROL_PLANE
route add 10.96.0.10 via $CONTROL_PLANE
BATCH
  daemon "$name" nsenter --net="/run/netns/$name" unshare --mount --uts "$HERE/node.sh" "$name" "192.0.2.$1"
}

pod_cidr() {
  kubectl get node "$1" --output 'jsonpath={.spec.podCIDR}'
}

# start_cni N: does what a CNI's agent does, from the Node's pod CIDR. It writes the file in place, as
# containerd 1.6 does not notice one that is moved there.
start_cni() {
  local cidr
  cidr=$(pod_cidr "node-$1")
  jq --null-input --arg cidr "$cidr" '{cniVersion: "0.4.0", name: "pods", plugins: [{
    type: "ptp", ipam: {type: "host-local", subnet: $cidr, routes: [{dst: "0.0.0.0/0"}]}}]}' \
    >"$LAB/node-$1/cni/pods.conflist"
  ip route add "$cidr" via "192.0.2.$1"
}

# start_web N: the Pod web-N on node-N, on the pod network. Any server would do, and this one is at hand.
start_web() {
  cat >web.yaml <<YAML
apiVersion: v1
kind: Pod
metadata: {name: web-$1}
spec:
  nodeSelector: {kubernetes.io/hostname: node-$1}
  volumes: [{name: data, emptyDir: {}}]
  containers:
    - name: web
      image: cadastre:$TAG
      command: [allocator, --data-dir=/data, --http-listen=0.0.0.0:8080]
      volumeMounts: [{name: data, mountPath: /data}]
YAML
  eventually kubectl apply --filename web.yaml
}

pod_address() {
  kubectl get pods --field-selector "metadata.name=$1,status.phase=Running" --output 'jsonpath={.items[*].status.podIP}'
}

start_dns() {
  ip address add 10.96.0.10/32 dev lab
  daemon dns socat -t 5 UDP4-RECVFROM:53,bind=10.96.0.10,fork "EXEC:$HERE/dns.sh"
}

# add_volume NAME CLAIM: a PersistentVolume on node-1, at $LAB/NAME. Like a new disk, only root may write to it.
add_volume() {
  mkdir --mode 755 "$LAB/$1"
  kubectl create --filename - >/dev/null <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: $1}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: cadastre-system, name: $2}
  local: {path: $LAB/$1}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}]
YAML
}

# OVN's northbound database, with one switch.
start_ovn() {
  ovsdb-tool create nb.db "$(dirname "$(command -v ovsdb-tool)")/../ovn/usr/share/ovn/ovn-nb.ovsschema"
  daemon ovn ovsdb-server nb.db --remote="ptcp:6641:$CONTROL_PLANE" --unixctl="$LAB/nb.ctl"
  eventually ovn-nbctl --db "tcp:$CONTROL_PLANE:6641" ls-add pods
}
