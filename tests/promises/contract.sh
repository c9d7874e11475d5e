#!/usr/bin/env bash
# Fails if the protos break what the two images here promise. With --update, it then
# renews them, so that they promise the additions too: do that for each release.
# Usage: contract.sh [--update] [PROTO_FOLDER]
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
update=false
if [[ ${1:-} == --update ]]; then update=true && shift; fi
cd "${1:-$here/../../proto}"

# check IMAGE RULES
check() {
  buf breaking --against "$here/$1" --exclude-imports \
    --config "{version: v2, breaking: {use: [$2]}}"
}

status=0
# Clients compile generated code, so even a name or a file has to stay.
check public.binpb FILE || status=1
# Stored bytes and JSON have to parse. A message that was renamed would go unchecked.
check stored.binpb 'WIRE_JSON, PACKAGE_MESSAGE_NO_DELETE, PACKAGE_ENUM_NO_DELETE' || status=1
if ((status != 0)) || ! $update; then exit "$status"; fi

# Each brings along the types of its fields, such as CompiledProgram.
mapfile -t stored < <(sed -En 's/^message (\w+).*/\1/p' farshore/internal/v1/{stored,access}.proto)
stored+=(OutputNote TfCall TfRunLog TfSessionState)
buf build --exclude-source-info --path farshore/v1 --output "$here/public.binpb"
buf build --exclude-source-info "${stored[@]/#/--type=farshore.internal.v1.}" \
  --output "$here/stored.binpb"
