#!/usr/bin/env bash
# Runs every linter, and fails if any complains. Run by ./dev.
# Usage: lint.sh GROUPED_BUILD_DIR UNGROUPED_BUILD_DIR TOOLCHAIN_PREFIX [--fix] [--long | FILE.cc...]
set -euo pipefail

grouped=$1 build=$2 toolchain=$3
shift 3
cd "$(dirname "${BASH_SOURCE[0]}")/.."

files() { git ls-files --cached --others --exclude-standard "$@" | xargs -r ls -d 2>/dev/null; }
mapfile -t code < <(files '*.cc' '*.h')
mapfile -t scripts < <(files '*.sh' dev .ci/run)
mapfile -t go_code < <(files '*.go')

if [[ ${1:-} == --fix ]]; then
  shift
  clang-format -i "${code[@]}"
  buf format --write proto
  ruff format --quiet
  ruff check --quiet --fix-only
  npm --prefix client/typescript run --silent format
  rustfmt --edition 2024 worker/compile/naga/lib.rs
  gofmt -w "${go_code[@]}"
fi

status=0
clang-format --dry-run --Werror "${code[@]}" || status=1
buf lint proto || status=1
buf format --diff --exit-code proto || status=1
tests/promises/contract.sh || status=1 # buf breaking
shellcheck --external-sources "${scripts[@]}" || status=1

ruff format --quiet --check || status=1
ruff check --quiet || status=1
(cd client/python && mypy --no-error-summary . ../../examples/python ../../bench/python ../../tools) || status=1
tools/python_protos.sh "$build/python"
diff -r -x __pycache__ {"$build",client}/python/farshore/v1 || status=1
npm --prefix client/typescript run --silent lint || status=1
rustfmt --edition 2024 --check worker/compile/naga/lib.rs || status=1
ninja --quiet -C "$build" naga_clippy || status=1
gofmt -d "${go_code[@]}" || status=1
(cd examples/go && go generate && go vet) || status=1

tools/tidy.sh "$grouped" "$build" "$toolchain" "$@" || status=1
exit "$status"
