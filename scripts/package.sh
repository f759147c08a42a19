#!/usr/bin/env bash
# Usage: package.sh BUILD TOOLS DIST. `./dev package` calls this.
# Makes an archive of the installed build, with the libraries that it takes from the environments in TOOLS.
set -euo pipefail
shopt -s nullglob
unset LD_LIBRARY_PATH
export LC_ALL=C

build=$1 tools=$2 dist=$3
toolchain=$tools/toolchain
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
name=lanefold-$version-linux-$(uname -m)
stage=$build/$name
libraries=$stage/lib/lanefold
licenses=$stage/share/doc/lanefold/licenses
strip=$(sed -n 's/^CMAKE_STRIP:FILEPATH=//p' "$build/CMakeCache.txt")

# copy_license RECORD: from the package cache, for the package of a record in conda-meta/.
copy_license() {
  local package source
  package=$(basename "$1" .json)
  source=$(find "$tools/mamba/" -maxdepth 6 -type d -name "$package" -print -quit)
  [[ -n $source ]] || {
    echo "package: $package is gone from $tools/mamba, and its licence with it; delete $toolchain and run this again" >&2
    exit 1
  }
  mkdir -p "$licenses/$package"
  grep -m1 -o '"license": *"[^"]*"' "$1" | cut -d'"' -f4 >"$licenses/$package/SPDX"
  [[ ! -d $source/info/licenses ]] || cp -r "$source/info/licenses/." "$licenses/$package"
}

bundle() {
  local copy=$libraries/${1##*/} padded_usr=${toolchain//?//}
  # Libraries look for settings under the prefix that they were installed to. This turns it into ////usr, of equal length.
  sed "s|$toolchain|${padded_usr:3}usr|g" "$1" >"$copy"
  "$strip" --strip-unneeded "$copy"
  copy_license "$(grep -lF "\"lib/${1##*/}\"" "$toolchain"/conda-meta/*.json | head -1)"
}

rm -rf "$stage"
cmake --install "$build" --prefix "$stage" --strip >/dev/null
mkdir -p "$libraries" "$dist"
ours=("$stage/bin/lanefold" "$libraries"/*.so)
ldd "${ours[@]}" | awk -v prefix="$toolchain/" 'index($3, prefix) == 1 { print $3 }' | while read -r library; do
  [[ -e $libraries/${library##*/} ]] || bundle "$library"
done
# RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH, which may hold other versions of the same libraries.
for file in "$stage/bin/lanefold" "$libraries"/*; do
  patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to="${file%/*}" "$libraries")" "$file"
done
if [[ -e $libraries/liblanefold-rocm.so ]]; then # the runtime is the user's own, since it must match their driver
  patchelf --force-rpath --set-rpath "\$ORIGIN:/opt/rocm/lib" "$libraries/liblanefold-rocm.so"
fi

# What is compiled into the program itself.
for record in "$toolchain"/conda-meta/{cli11,cpp-expected,cpp-httplib,libhwy,nlohmann_json}-[0-9]*.json; do
  copy_license "$record"
done
mkdir -p "$licenses/xgrammar"
cp "$tools"/xgrammar/source/{LICENSE,NOTICE} "$licenses/xgrammar"
sed '/\*\//q' "$tools/xgrammar/source/3rdparty/picojson/picojson.h" >"$licenses/xgrammar/picojson"
for package in marked dompurify; do
  install -D -m 644 "$tools/web-libraries/usr/share/doc/node-$package/copyright" "$licenses/$package/copyright"
done
cp /usr/share/common-licenses/Apache-2.0 "$licenses/dompurify" # Debian's copyright file only points to it
# GCC's libraries install their licences, where other packages keep them in the package cache.
cp -r "$toolchain"/share/licenses/{gcc-libs,libstdc++} "$licenses"
if [[ -e $libraries/liblanefold-cuda.so ]]; then
  echo "liblanefold-cuda.so contains NVIDIA's CUDA runtime, under the CUDA Toolkit End User License Agreement." \
    >"$licenses/cuda-runtime"
fi

tar --create --gzip --file "$dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner --directory "$build" "$name"
echo "$dist/$name.tar.gz"
