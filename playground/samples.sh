#!/usr/bin/env bash
# Waits for the API server, and creates the CRDs and the sample objects.
set -euo pipefail

until kubectl get --raw /readyz --request-timeout 5s; do
  ((SECONDS < 180)) || exit 1
  sleep 1
done
kubectl apply --server-side --filename /crds
kubectl wait --for condition=Established --filename /crds
kubectl apply --filename /playground/samples.yaml
kubectl --namespace shop patch pod web-1 --subresource status --type merge \
  --patch '{"status": {"phase": "Running", "podIP": "10.244.0.5", "podIPs": [{"ip": "10.244.0.5"}]}}'
