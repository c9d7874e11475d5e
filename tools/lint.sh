#!/usr/bin/env bash
# Runs the linters on what a change touches, and fails if any complains. Run by ./dev.
# Usage: lint.sh BUILD_DIR TOOLCHAIN_PREFIX [--fix] [--all | --long | FILE...]
set -euo pipefail

build=$1 toolchain=$2
shift 2
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fix=false
if [[ ${1:-} == --fix ]]; then fix=true && shift; fi

existing() { xargs -r ls -d 2>/dev/null || true; }
all_files() { git ls-files --cached --others --exclude-standard | existing; }
# Since $FARSHORE_BASE, or else since the upstream branch, and at least the last commit.
changed_files() {
  local base=${FARSHORE_BASE:-$(git merge-base HEAD~ '@{upstream}' 2>/dev/null || echo HEAD~)}
  { git diff --name-only "$base" && git ls-files --others --exclude-standard; } | existing
}

case ${1:-} in
  '' | --all) changed=$(changed_files) ;;
  --long) changed=$(all_files) ;;
  *) changed=$(printf '%s\n' "$@") ;;
esac
scope=$changed tidy_flags=()
# A change of the rules, or of the tools, touches everything.
if [[ ${1:-} == --all ]] || grep -qE '^(\.clang-|ruff\.toml|environment)' <<<"$changed"; then
  scope=$(all_files) tidy_flags=(--all-groups)
fi

# touches REGEX: whether any file in scope matches. It leaves those in `files`.
touches() {
  mapfile -t files < <(grep -E "$1" <<<"$scope")
  ((${#files[@]} > 0))
}
status=0
check() { "$@" || status=1; }

if touches '\.(cc|h)$'; then
  if $fix; then clang-format -i "${files[@]}"; fi
  check clang-format --dry-run --Werror "${files[@]}"
  check python tools/check_layout.py
fi
if touches '^proto/|^client/python/farshore/v1/'; then
  if $fix; then buf format --write proto && tools/python_protos.sh; fi
  check buf lint proto
  check buf format --diff --exit-code proto
  check tests/promises/contract.sh # buf breaking
  tools/python_protos.sh "$build/python"
  check diff -r -x __pycache__ {"$build",client}/python/farshore/v1
fi
if touches '\.sh$|^dev$|^\.ci/run$'; then check shellcheck --external-sources "${files[@]}"; fi
if touches '\.pyi?$|pyproject\.toml$'; then
  if $fix; then ruff format --quiet && ruff check --quiet --fix-only; fi
  check ruff format --quiet --check
  check ruff check --quiet
  check env -C client/python mypy --no-error-summary . ../../examples/python ../../bench/python ../../tools
fi
if touches '^(client/typescript|proto)/|\.(m?js|html)$'; then
  npm --prefix client/typescript run --silent build
  if $fix; then npm --prefix client/typescript run --silent format; fi
  check npm --prefix client/typescript run --silent lint
fi
if touches '^worker/compile/naga/'; then
  if $fix; then rustfmt --edition 2024 worker/compile/naga/lib.rs; fi
  check rustfmt --edition 2024 --check worker/compile/naga/lib.rs
  check ninja --quiet -C "$build" naga_clippy
fi
if touches '^(examples/go|proto)/'; then
  if $fix; then gofmt -w examples/go/*.go; fi
  check gofmt -d examples/go/*.go
  check go -C examples/go generate
  check go -C examples/go vet
fi

mapfile -t files <<<"$changed"
check python tools/tidy.py "$build" "$toolchain" "${tidy_flags[@]}" "${files[@]}"
exit "$status"
