#!/usr/bin/env bash
# Makes a relocatable archive of the programs and the device tests. Run by ./dev.
# Usage: bundle.sh BUILD_DIR TOOLCHAIN_PREFIX [--full]
set -euo pipefail

build=$1 toolchain=$2 name=farshore
case ${3:-} in
  "") full=false ;;
  --full) full=true name=farshore-full ;;
  *) echo "dev: unknown flag for bundle: $3" >&2 && exit 2 ;;
esac
root=$(dirname "${BASH_SOURCE[0]}")/..
stage=$(mktemp -d "$build/bundle.XXXXXX")
trap 'rm -rf "$stage"' EXIT
bundle=$stage/farshore

# Copies the licence of the package that a library is from, if it came with one.
add_licence_of() {
  local record package
  record=$(grep -lsF "\"lib/${1##*/}\"" "${1%/lib/*}"/conda-meta/*.json) || return 0
  package=$(sed -nE 's/.*"extracted_package_dir": "([^"]*)".*/\1/p' "${record%%$'\n'*}")
  [[ ! -d $package/info/licenses ]] || cp -rTf "$package/info/licenses" "$bundle/licenses/${package##*/}"
}

# Copies the toolchain's libraries that these files need. The C library and the
# GPU drivers are the machine's own.
add_libraries_of() {
  local library
  ldd "$@" | awk -v a="$toolchain" -v b="$FARSHORE_STORES" 'index($3, a) == 1 || index($3, b) == 1 { print $3 }' |
    xargs -r realpath --no-symlinks | sort -u | while read -r library; do
    cp --dereference --update --target-directory "$bundle/lib" "$library"
    add_licence_of "$library"
  done
}

# add_nvrtc MAJOR FROM TO
add_nvrtc() {
  mkdir -p "$3/lib"
  cp --dereference "$2/lib/libnvrtc.so.$1".* "$2/lib/libnvrtc-builtins.so.$1".? "$3/lib"
  (cd "$3/lib" && ln -s "libnvrtc.so.$1".* "libnvrtc.so.$1")
  cp -r --dereference "$2/include" "$3/include"
}

mkdir -p "$bundle"/{bin,lib,licenses,examples}
cp "$build"/bin/farshore{,-executor,-compiler,-confine,-tensorflow,-baseline,-example,-device-tests} "$bundle/bin"
cp -r "$root/examples" "$bundle/examples/files"
cp -r --dereference "$build/share" "$bundle"
cp -r "$root/LICENSE" "$root/systemd" "$bundle"
add_libraries_of "$bundle"/bin/*

if $full; then
  add_nvrtc 13 "$toolchain/targets/x86_64-linux" "$bundle"
  add_nvrtc 12 "$build/cuda-12" "$bundle/cuda-12"
  loaded=("$build/lib/libfarshore-drivers.so" "$toolchain/lib/libvulkan_lvp.so")
  cp --dereference "${loaded[@]}" "$bundle/lib"
  add_libraries_of "${loaded[@]}"
  mkdir -p "$bundle/share/vulkan/icd.d"
  sed -E 's|"[^"]*/(libvulkan_lvp.so)"|"../../../lib/\1"|' \
    "$toolchain"/share/vulkan/icd.d/lvp_icd*.json >"$bundle/share/vulkan/icd.d/lvp_icd.json"
fi

for file in "$bundle"/bin/* "$bundle"/lib/*; do
  [[ ! -L $file ]] || continue
  chmod u+w "$file"
  # NVIDIA's licence has its libraries passed on as they are.
  [[ $file != */libnvrtc* ]] || continue
  "$toolchain/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded "$file"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$file"
done

# An image unpacks it as root, and runs it as another user.
tar -C "$stage" --owner=0 --group=0 --mode=go=rX -czf "$build/$name.tar.gz" farshore
echo "wrote $build/$name.tar.gz ($(du -h "$build/$name.tar.gz" | cut -f1))"
