#!/usr/bin/env bash
# Tries limn on a real GPU, in under 10 minutes, and writes a short report. A stage that fails does
# not stop the others. It runs from a bundle, or from a checkout after scripts/build.sh --tests.
#
# Usage: scripts/gpu_check.sh [--photographs DIR] [--only STAGE,...] [--races] [--emulated] [FOLDER]
#
#   --photographs DIR  Captioned photographs, 100 to 1,000 of them, for the stage on real input: in
#                      COCO's layout, with a captions.json or .csv, or with a .txt beside each.
#   --only STAGE,...   Run just these stages, which then share all of the time.
#   --races            Run just the races with PyTorch, which take 10 minutes of their own. They
#                      need Python 3.11 with torch. SmolVLM's also needs transformers and peft, and
#                      downloads the model. If one runs out of time, run it by itself with --only.
#   --emulated         Run on the emulated module, at small sizes. That measures nothing.
#   FOLDER             For the report, the logs and the card's cuDNN profile (default: build/gpu-check).
#
# It uses GPU 0, and GPU 1 for NCCL; CUDA_VISIBLE_DEVICES chooses others.
#
# The stages:
#   doctor                  limn doctor, which also saves cuDNN's profile of the card.
#   ops, search             The ops and searches against the CPU's references; bf16 against fp32.
#   model                   Each architecture's losses, gradients and optimisers against PyTorch.
#   memcheck, memcheck2, racecheck
#                           Tiny runs under compute-sanitizer, if the machine has it.
#   graphs, resume          CUDA graphs against eager steps, and resumed against unbroken runs.
#   ranks                   Two ranks through NCCL against one process, given two cards and mpirun.
#                           With one card, ops still makes NCCL's calls.
#   demo                    The demo, and whether its CIDEr is near the CPU's.
#   attention, transformer  limn bench of ResNet-50 and of DINOv2 with those decoders.
#   finetune                A tiny SmolVLM through LoRA, self-critical training and a resume.
#   translate               A tiny translator through a resume. Its gradients are checked in model.
#   transcribe              The same for a tiny line reader.
#   bench                   limn bench, with the time of each op.
#   photographs             Training and evaluation on real input, against the CPU.
#
# The races run only if they are asked for. Each fails below its ratio to PyTorch, compiled and graphed,
# as race_vit may on a card older than Ampere, where limn's attention has no tensor cores:
#   race_lstm               NeuralTalk2's model, cached, frozen and fine-tuned: 1.3.
#   race_updown             A cached step of coco-best: 1.7.
#   race_vit                coco-best with its ViT, frozen and fine-tuned: 1.1.
#   race_lora               SmolVLM's LoRA step: 1.1.
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

stages=(doctor ops search model memcheck memcheck2 racecheck graphs resume ranks demo attention
  transformer finetune translate transcribe bench photographs)
races=(race_lstm race_updown race_vit race_lora)
stages+=("${races[@]}")
folder=$build/gpu-check
device=gpu
photographs=
only=()
while (($# > 0)); do
  case $1 in
    --photographs | --only)
      [[ -n ${2:-} ]] || usage_error "$1 needs a value"
      if [[ $1 == --only ]]; then IFS=, read -ra only <<<"$2"; else photographs=$(realpath -m "$2"); fi
      shift
      ;;
    --races) only=("${races[@]}") ;;
    --emulated) device=emulated ;;
    -h | --help) print_help && exit ;;
    -*) usage_error "there is no option '$1'" ;;
    *) folder=$(realpath -m "$1") ;;
  esac
  shift
done
for name in "${only[@]}"; do
  [[ " ${stages[*]} " == *" $name "* ]] || usage_error "--only takes some of: ${stages[*]}"
  [[ $name != photographs || -n $photographs ]] || usage_error "that stage needs --photographs"
done
[[ -z $photographs || -d $photographs ]] || usage_error "there is no folder $photographs"
[[ -x $build/tests/cli_tests ]] || die "$build has no tests; run scripts/build.sh --tests"

limn=$build/limn
report=$folder/report.txt
mkdir -p "$folder"
rm -f "$folder"/{report.txt,stages.log,cudnn_profile.json}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

if [[ -e $root/COMMIT ]]; then export LIMN_TEST_ROOT=$root; fi
small=(--cnn_width=0.01 --crop_size=32 --rnn_size=16 --input_encoding_size=16 --batch_size=4)
if [[ $device == gpu ]]; then
  export LIMN_TEST_GPU=1 LIMN_CUDA_MODULE=$build/liblimn-cuda.so
  demo_flags=(--gpuid=0)
  least_cider=4 # The CPU reaches 4.7.
  photograph_flags=()
  bench_flags=(--seconds=2)
  model_flags=(--seconds=0.5 --num_images=256)
else
  export LIMN_CUDA_MODULE=$build/tests/liblimn-cuda-emulated.so
  demo_flags=(--gpuid=0 "${small[@]}" --max_iters=3 --finetune_cnn_after=2 --val_images_use=4)
  least_cider=0
  photograph_flags=(--small)
  bench_flags=("${small[@]}" --seconds=0 --vocab_size=50 --num_images=8)
  model_flags=("${bench_flags[@]}")
fi

failures=0
deadline=0
readonly last_second=570
borrowing=$((${#only[@]} > 0 ? last_second : 60))
wanted() { [[ ${#only[@]} == 0 && $1 != race_* || " ${only[*]} " == *" $1 "* ]]; }
note() { printf '%s\n' "$@" | tee -a "$work/stages" >&2; }
verdict() { note "$(printf '%-12s %-8s %s' "$@")"; }

# stage NAME SECONDS COMMAND... Time that a stage leaves unused goes to the next, and on a cold
# machine the early ones may borrow from the last.
stage() {
  local name=$1 began=$SECONDS status=0 end
  # The others serve one of the stages, and run if it does.
  if [[ " ${stages[*]} " == *" $name "* ]] && ! wanted "$name"; then return; fi
  deadline=$((deadline + $2))
  shift 2
  end=$((deadline + borrowing < last_second ? deadline + borrowing : last_second))
  timeout --kill-after 2 $((end > SECONDS ? end - SECONDS : 1)) "$@" \
    >"$name.out" 2>"$name.err" </dev/null || status=$?
  { echo "==== $name: $*" && cat "$name.out" "$name.err"; } >>"$folder/stages.log"
  if grep -q '^=====.*Device not supported' "$name.out"; then
    verdict "$name" skipped "compute-sanitizer does not work on this machine"
    return
  elif ((status == 0)); then
    verdict "$name" passed "$((SECONDS - began)) s"
    return
  fi
  failures=$((failures + 1))
  verdict "$name" FAILED "$((SECONDS - began)) s$( ((status != 124 && status != 137)) || echo ', out of time')"
  note "$({ grep -h -m 8 -E '^fail|FAILED|ERROR SUMMARY|RACECHECK SUMMARY' "$name.out" || tail -n 2 "$name.err"; } |
    cut -c 1-400 | sed 's/^/    /')"
}

# skip NAME SECONDS REASON
skip() {
  deadline=$((deadline + $2))
  if wanted "$1"; then verdict "$1" skipped "$3"; fi
}

# tests NAME SECONDS PROGRAM SUITE
tests() { stage "$1" "$2" "$root/scripts/lib/run_tests.sh" "$build/tests/$3_tests" "On/$4/$device*"; }

# sanitize NAME SECONDS ENCODER DECODER [compute-sanitizer's options]
sanitize() {
  local name=$1 seconds=$2 encoder=$3 decoder=$4 sanitizer
  shift 4
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    { skip "$name" "$seconds" "there is no compute-sanitizer" && return; }
  stage "$name" "$seconds" "$sanitizer" "$@" --error-exitcode 1 --target-processes all \
    "$limn" train --gpuid=0 --input_h5=data.h5 --input_json=data.json "${small[@]}" \
    --cnn_model="random:$encoder" --decoder="$decoder" --max_iters=3 --self_critical_after=1 \
    --finetune_cnn_after=1 --no_repeat_trigrams --feature_cache="$name.cache" --id="$name"
}

visible_cards() {
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then tr , '\n' <<<"$CUDA_VISIBLE_DEVICES"; else nvidia-smi -L 2>/dev/null; fi
}

# bench_model SECONDS ENCODER DECODER
bench_model() {
  stage "$3" "$1" "$limn" bench --gpuid=0 --cnn_model="random:$2" --decoder="$3" \
    --jobs=caption,cached,self_critical,finetune "${model_flags[@]}"
}

# race NAME MODULES SCRIPT [its arguments]
race() {
  local name=$1 modules=$2 script=$3 limit=()
  shift 3
  wanted "$name" || return 0
  # Each race gets an equal share of the time left, and ends early enough to print what it has.
  local share=$(((last_second - SECONDS) / races_left))
  races_left=$((races_left - 1))
  if [[ $script == bench_compare.py ]]; then limit=(--time_limit=$((share - 5))); fi
  if [[ $device != gpu ]]; then
    skip "$name" 0 "it needs a card"
  elif ! python3 -c "import $modules" 2>/dev/null; then
    skip "$name" 0 "it needs a python3 with $modules"
  else
    stage "$name" 0 python3 "$root/scripts/$script" --limn "$limn" --gpuid=0 "${limit[@]}" "$@"
  fi
}

if wanted memcheck || wanted memcheck2 || wanted racecheck; then
  stage synth 1 "$limn" synth --num_images 12
  stage prepro 1 "$limn" prepro --input_json shapes/captions.json --images_root shapes/images \
    --image_size 36 --num_val 4 --word_count_threshold 0
fi
stage doctor 30 "$limn" doctor --gpuid=0 --time_limit=60 --cudnn_profile="$folder/cudnn_profile.json"
tests ops 35 backend '*'
tests search 10 decoding '*'
tests model 20 train '*'
sanitize memcheck 25 vgg16 attention --tool memcheck --report-api-errors no
sanitize memcheck2 20 dinov2-small transformer --tool memcheck --report-api-errors no
# NVIDIA's own kernels are not ours to judge, and would take all the time.
sanitize racecheck 30 resnet18 transformer --tool racecheck --kernel-name kns=limn
tests graphs 35 cli 'ReplayOnGpu.*'
tests resume 30 cli 'ResumeOnDevice.*'
tests finetune 10 cli 'FinetuneOnDevice.*'
tests translate 5 cli 'TranslateOnDevice.*'
tests transcribe 5 cli 'TranscribeOnDevice.*'
if [[ $device == gpu ]] && (($(grep -c . <(visible_cards)) < 2)); then
  skip ranks 0 "it needs two cards"
elif ! has_command mpirun || [[ ! -e $build/liblimn-mpi.so ]]; then
  skip ranks 0 "it needs mpirun, and a build with MPI"
else
  tests ranks 40 cli 'RanksOnDevice.*'
fi
stage demo 45 "$root/scripts/demo.sh" --no-build demo -- "${demo_flags[@]}"
if wanted demo; then
  # shellcheck disable=SC2016  # The fields are awk's.
  stage learning 1 awk -v least="$least_cider" '$9 == "CIDEr" && $10 >= least { good = 1 }
    END { if (!good) print "fail: the demo did not reach CIDEr " least; exit !good }' demo.out
fi
bench_model 20 resnet50 attention
bench_model 15 dinov2-small transformer
stage bench 30 "$limn" bench --gpuid=0 --by_op "${bench_flags[@]}"
if [[ -n $photographs ]]; then
  mkdir photographs
  stage photographs 180 env --chdir photographs \
    python3 "$root/scripts/lib/check_photographs.py" "$limn" "$photographs" "${photograph_flags[@]}"
else
  skip photographs 0 "it needs --photographs DIR"
fi
races_left=0
for name in "${races[@]}"; do
  if wanted "$name"; then races_left=$((races_left + 1)); fi
done
race race_lstm torch bench_compare.py --seconds=2 --jobs=cached,frozen,finetune --least_ratio=1.3
race race_updown 'torch, tomllib' bench_compare.py --seconds=2 --config=coco-best --jobs=cached --least_ratio=1.7
race race_vit 'torch, tomllib' bench_compare.py --seconds=2 --config=coco-best --jobs=frozen,finetune --least_ratio=1.1
if wanted race_lora; then stage pictures 1 "$limn" synth --output_dir lora --num_images 24; fi
race race_lora 'torch, transformers, peft' bench_smolvlm.py lora/captions.json lora/images --rounds=1 --least_ratio=1.1
touch {doctor,demo,bench,photographs,attention,transformer}.out "${races[@]/%/.out}"

{
  [[ $device == gpu ]] || echo "REHEARSAL ON THE EMULATED MODULE: no figure here is a GPU's."
  echo "commit     $(describe_commit)"
  echo "date       $(date -u +%F)"
  sed -nE 's/^(ok|warn|fail) +(gpu|driver|libraries) +/\2\t/p' doctor.out | expand -t 11
  echo
  cat stages
  echo "$failures failed, in $SECONDS s"
  echo
  grep -h '^Bleu' demo.out | sed 's/^/demo: /' || true
  sed 's/^/photographs: /' photographs.out
  cat bench.out
  for name in attention transformer "${races[@]}"; do sed "s/^/$name: /" "$name.out"; done
} >"$report"
say ""
cat "$report"
say "" "The report is $report, and each stage's output is in stages.log beside it."
if ((${#only[@]} == 0)); then say "To race PyTorch, run this again with --races and another folder."; fi
((failures == 0))
