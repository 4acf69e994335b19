#!/usr/bin/env bash
# Holds the dependencies to deny.toml, and to the security advisories if those can be fetched.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cargo deny --locked check licenses sources bans

if failure=$(timeout 60 cargo deny fetch db 2>&1); then
  cargo deny --locked check --disable-fetch advisories
else
  echo "advisories NOT checked: their database could not be fetched" >&2
  echo "${failure:-no answer within a minute}" >&2
fi
