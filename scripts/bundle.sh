#!/usr/bin/env bash
# Packs limn, its CUDA module, the GPU tests and every library that they need, except NVIDIA's and
# libheif, into an archive that runs from any folder, without root or a network.
#
# Usage: scripts/bundle.sh [--no-build] [ARCHIVE]
#
#   --no-build  Pack what is already built, with its tests.
#   ARCHIVE     Where to write it (default: build/limn-bundle.tar.gz). A .tar.xz is smaller.
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

archive=$build/limn-bundle.tar.gz
with_build=true
for argument in "$@"; do
  case $argument in
    --no-build) with_build=false ;;
    -h | --help) print_help && exit ;;
    -*) usage_error "there is no option '$argument'" ;;
    *) archive=$(realpath -m "$argument") ;;
  esac
done

# limn links a library for each image format, because the general ones would make the bundle too
# large and bring in more GPL code. On Debian 12 and x86-64, with callgrind's count of instructions:
#
#   libraries                            added size  limn --version  under the GPL
#   libjpeg, libpng, giflib, libwebp                 29 million
#   with libtiff, Little CMS, libexif    0.9 MB      33 million      libjbig (this is limn's choice)
#   the same with libheif linked         6.7 MB      61 million      libjbig, x265
#   GraphicsMagick                       25 MB       68 million      libjbig, x265
#   libvips                              29 MB       78 million      libjbig, FFTW, libimagequant
#
# limn parses BMP and PPM itself. Leptonica and stb_image refuse run-length BMP and the text forms
# of PPM. FreeImage refuses some text PBM, and ignores a 32-bit BMP's colour masks.

programs=(limn tests/{backend,decoding,train,cli}_tests)
modules=(liblimn-cuda.so tests/liblimn-cuda-emulated.so tests/liblimn-driver-emulated.so)
nvidia_names='^lib(cuda|cudart|cudnn|cublas|nv)[A-Za-z_-]*\.so'
glibc_parts=(libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libresolv.so.2 libutil.so.1)

install_packages patchelf
if $with_build; then "$root/scripts/build.sh" --tests; fi
for file in "${programs[@]}" "${modules[@]}"; do
  [[ -e $build/$file ]] || die "$build/$file is missing; run scripts/build.sh --with-cuda --tests"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# It is laid out like a checkout, so that the scripts and the tests find their way in either.
top=$work/limn
mkdir -p "$top"/{bin,lib,glibc,build/tests}

step "Collecting libraries"
for file in "${programs[@]}" "${modules[@]}"; do
  cp "$build/$file" "$top/lib"
  strip --strip-unneeded "$top/lib/${file##*/}"
  ldd "$build/$file"
done | sed -nE 's/^\s*(\S+) => (\/.*) \(0x.*/\1 \2/p' | sort -u >"$work/needed"
while read -r name path; do
  [[ $name =~ $nvidia_names || " ${glibc_parts[*]} " == *" $name "* ]] || cp "$path" "$top/lib/$name"
done <"$work/needed"
# libjbig is under the GPL, so a library that only reports its absence takes its place.
find "$top/lib" -name 'libjbig.so*' -exec cp "$build/liblimn_no_jbig.so" {} \;

# NVIDIA's libraries still ask for the parts of glibc that ours do not, and all must be of one version.
glibc=$(dirname "$(sed -n 's/^libc\.so\.6 //p' "$work/needed")")
for name in "${glibc_parts[@]}"; do cp "$glibc/$name" "$top/glibc"; done
cp "$(patchelf --print-interpreter "$build/limn")" "$top/glibc/ld.so"
getconf GNU_LIBC_VERSION >"$top/glibc/version"

for file in "${programs[@]}"; do
  # Unlike the newer kind of search path, this one serves the libraries' own needs too.
  # shellcheck disable=SC2016  # The dynamic linker expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN' "$top/lib/${file##*/}"
  install "$root/scripts/lib/launcher.sh" "$top/build/$file"
done
for file in "${modules[@]}"; do
  patchelf --remove-rpath "$top/lib/${file##*/}"
  ln -sr "$top/lib/${file##*/}" "$top/build/$file"
done
# MPI has to be the machine's own, so its libraries stay out.
if [[ -e $build/liblimn-mpi.so ]]; then
  cp "$build/liblimn-mpi.so" "$top/lib"
  ln -sr "$top/lib/liblimn-mpi.so" "$top/build"
fi
ln -s ../data/recipes "$top/lib/recipes"
# A program that the bundled loader starts takes that loader for itself.
ln -s ../data/recipes "$top/glibc/recipes"
ln -s ../build/limn "$top/bin/limn"
cp -r "$root"/{LICENSE,README.md,data,docs,scripts} "$top"
# No stage of gpu_check.sh reads these.
rm -r "$top"/data/fixtures/{format*,fuzz}
describe_commit >"$top/COMMIT"

mkdir -p "${archive%/*}"
compressor=gzip
if [[ $archive == *.xz ]]; then
  install_packages xz-utils
  compressor='xz -2 --threads 0'
fi
tar -C "$work" --owner 0 --group 0 --use-compress-program "$compressor" -cf "$archive" limn
step "Wrote $archive ($(($(stat -c %s "$archive") / 1000000)) MB)"
say "Unpack it anywhere, then run limn/bin/limn doctor or limn/scripts/gpu_check.sh"
