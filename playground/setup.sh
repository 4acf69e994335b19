#!/usr/bin/env bash
# Prepares the volumes: their owner and, on the first start, the cluster's credentials.
set -euo pipefail

chown 65532:65532 /ledger /history
cd /credentials
[[ ! -e kubeconfig ]] || exit 0

openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
  -keyout serving.key -out serving.crt -subj /CN=playground -addext basicConstraints=critical,CA:FALSE \
  -addext subjectAltName=DNS:kube-apiserver,IP:127.0.0.1
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: playground
contexts: [{name: playground, context: {cluster: playground, user: admin}}]
clusters:
  - name: playground
    cluster: {server: "https://kube-apiserver:6443", certificate-authority-data: $(openssl base64 -A -in serving.crt)}
users: [{name: admin, user: {token: "$token"}}]
YAML
