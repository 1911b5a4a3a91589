#!/usr/bin/env bash
# fuzz.sh FUZZER [FLAG...]: runs a built harness from its seeds, which it leaves as they are.
# An input that fails is saved beside the harness.
set -euo pipefail

fuzzer=$1
name=$(basename "$fuzzer" _fuzzer)
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
grown=$(mktemp -d)
trap 'rm -rf "$grown"' EXIT

inputs=("$grown")
[[ -d $here/$name ]] && inputs+=("$here/$name")
[[ -f $here/$name.dict ]] && inputs+=("-dict=$here/$name.dict")
"$fuzzer" -artifact_prefix="$fuzzer-" -timeout=60 -print_final_stats=1 "${@:2}" "${inputs[@]}"
