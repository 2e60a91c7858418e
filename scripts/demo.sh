#!/usr/bin/env bash
# Builds limn, draws pictures of shapes, learns to caption them from scratch, and shows the result.
#
# Usage: scripts/demo.sh [--no-build] [FOLDER] [-- more flags for limn train]
#
#   --no-build  Use the program as it is already built.
#   FOLDER      Where the pictures and the model go (default: build/demo).
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

folder=$build/demo
with_build=true
while (($# > 0)); do
  case $1 in
    --no-build) with_build=false ;;
    -h | --help) print_help && exit ;;
    --) shift && break ;;
    -*) usage_error "there is no option '$1'" ;;
    *) folder=$(realpath -m "$1") ;;
  esac
  shift
done

if $with_build; then "$root/scripts/build.sh"; fi
mkdir -p "$folder"
cd "$folder"
SECONDS=0

# Shows each command, so that the demo doubles as a tutorial.
limn() {
  say "" "\$ limn $*"
  "$build/limn" "$@"
}

limn synth --output_dir shapes --num_images 6000
limn prepro --input_json shapes/captions.json --images_root shapes/images --image_size 32 \
  --num_val 200 --num_test 200
limn train --config "$root/data/recipes/demo.toml" --input_h5 data.h5 --input_json data.json "$@"
limn eval --model model_id.safetensors --split test --num_images -1 --batch_size 50 \
  --language_eval --image_root shapes/images --dump_path | tail -n 13

say "" "That took $SECONDS seconds. The model never saw those test pictures."
echo "training report  $folder/model_id.html, and as data $folder/model_id.json"
echo "all captions     $folder/vis/index.html"
