#!/usr/bin/env bash
# Stands in for the cluster's DNS, for headless Services: answers the one query on standard input with the
# IPv4 addresses of the ready endpoints. lab.sh has socat run it for each datagram.
set -euo pipefail

read -ra query < <(dd bs=512 count=1 status=none | od --address-radix=n --format=u1 --output-duplicates --width=512)

bytes() {
  printf '%b' "$(printf '\\x%02x' "$@")"
}

name='' at=12
while ((query[at])); do
  name+=$(bytes "${query[@]:at+1:query[at]}").
  ((at += query[at] + 1))
done
type=${query[at + 2]}

addresses=()
if [[ $name =~ ^([a-z0-9-]+)\.([a-z0-9-]+)\.svc\.cluster\.local\.$ ]]; then
  mapfile -t addresses < <(kubectl get endpointslices --namespace "${BASH_REMATCH[2]}" --output json \
    --selector "kubernetes.io/service-name=${BASH_REMATCH[1]}" |
    jq -r '.items[].endpoints[]? | select(.conditions.ready).addresses[]')
fi
code=$((${#addresses[@]} ? 0 : 3)) # 3: there is no such name.
((type == 1)) || addresses=()

# The header, the question and a record for each address, which dd sends as one datagram.
{
  bytes "${query[@]:0:2}" 133 $((128 + code)) 0 1 0 ${#addresses[@]} 0 0 0 0 "${query[@]:12:at-7}"
  for address in "${addresses[@]}"; do
    IFS=. read -ra octets <<<"$address"
    bytes 192 12 0 1 0 1 0 0 0 0 0 4 "${octets[@]}"
  done
} | dd bs=512 iflag=fullblock status=none
