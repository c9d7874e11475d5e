#!/usr/bin/env bash
# Runs clang-tidy, which spends most of its time on headers: 13 s for a file, and 26 s for 16.
# So every file is checked in its group of the build. Only a file that is read alone shows a
# missing include, or an unused constant or using-declaration, so the newest are read again.
# Usage: tidy.sh GROUPED_BUILD_DIR UNGROUPED_BUILD_DIR TOOLCHAIN_PREFIX [--long | FILE.cc...]
set -euo pipefail

grouped=$1 ungrouped=$2 toolchain=$3
shift 3
cd "$(dirname "${BASH_SOURCE[0]}")/.."

newest_count=40
# Clang has to read the same standard library as GCC does.
flags=(-quiet -extra-arg=--gcc-toolchain="$toolchain"
  -extra-arg=--sysroot="$toolchain/x86_64-conda-linux-gnu/sysroot"
  -extra-arg=-Wthread-safety -extra-arg=-Wno-error)

newest_first() {
  {
    git ls-files --others --exclude-standard '*.cc'
    git diff --name-only HEAD -- '*.cc'
    git log --name-only --format= -- '*.cc'
  } | awk '!seen[$0]++' | while read -r file; do [[ ! -f $file ]] || echo "$file"; done
}

check_groups() {
  local not_generated='^(?!.*(\.pb\.cc$|/proto/CMakeFiles/))'
  run-clang-tidy -hide-progress -j "$(nproc)" -p "$grouped" "${flags[@]}" "$not_generated"
}

check_alone() {
  printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$ungrouped" "${flags[@]}"
}

mapfile -t sources < <(newest_first)
case $* in
  '') sources=("${sources[@]:0:newest_count}") ;;
  --long) ;;
  *)
    check_alone "$@"
    exit
    ;;
esac

status=0
check_groups || status=1
check_alone "${sources[@]}" || status=1
exit "$status"
