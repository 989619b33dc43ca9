#!/usr/bin/env bash
# The commands behind data/results/ and the shipped weights: scripts/reproduce.sh TARGET [OPTION...]
# Each resumes if it is given again. Options go to every ferlib command of the target, and the last
# of a kind wins.
set -euo pipefail
DATA=${DATA:-data} RUNS=${RUNS:-runs}
FER2013=$DATA/fer2013 FERPLUS=$DATA/fer2013/fer2013new.csv LONDON=$DATA/london
SMALL=(--growth 16 --depths 2 4 12 10)
ALL_VIEWS=("$FERPLUS" crowd "$LONDON" --repeat 1 0.3 6)
VOTES=(--set votes=true label_smoothing=0.03)
ROBUST=(--set pose=0.2 lighting=0.1 occlusion=0.1)
LADDER=(l1 global paper expression ld-gan no-discriminator)

target=${1:?Name a target. They are listed in this file.}
OPTIONS=("${@:2}")

ferlib() { python -m ferlib "$@" ${OPTIONS[@]+"${OPTIONS[@]}"}; }
train() { ferlib train --out "$RUNS/$1" "${@:2}"; }
train_later_stages() {
  local teacher=(--set teacher=dsc-densenet)
  train "$target-2" "$FER2013" --start-from "$RUNS/$target-1" --recipe longer --seed 1 "${teacher[@]}" "$@"
  train "$target" "$FER2013" --start-from "$RUNS/$target-2" --recipe finish "${teacher[@]}"
}
train_mixed() { train "$1" "$FERPLUS" crowd "$LONDON" --repeat 1 0.5 7 "${@:2}"; }
train_source() {
  train "sources/$1" "${@:2}" --start-from tiny --recipe longer --epochs 4 "${VOTES[@]}" \
    --set epoch_faces=24000 finish_fraction=0.1
}
compare() { ferlib compare "$FER2013" --recipe gpu --out "$RUNS/$target" "$@"; }
run_experiment() { ferlib experiment crowd "$LONDON" --repeat 1 6 --out "$RUNS/$1" "${@:2}"; }
distil() {
  local IFS=, teachers=("$RUNS/$1"-?)
  train "$target" "${@:2}" --recipe distil --set "teacher=${teachers[*]}" online_distillation=true
}

case $target in
# The recorded runs. Each takes up to a few hours on one CPU thread.
dsc-densenet) train "$target" "$FER2013" ;;
paper-recipe) train "$target" "$FER2013" --growth 16 --recipe paper --stop-after 48 ;;
quick-recipe) train "$target" "$FER2013" --growth 16 --recipe quick ;;
dsc-densenet-small)
  train "$target-1" "$FER2013" "${SMALL[@]}" --recipe small
  train_later_stages ;;
lwcnn)
  train "$target-1" "$FER2013" --model lwcnn --recipe lwcnn
  train_later_stages --epochs 40 ;;
tiny)
  train "$target-1" "$FER2013" --model tiny --recipe tiny
  train_later_stages --epochs 32 --set batch_size=128 ;;
multiview)
  train_mixed multiview-1 --start-from dsc-densenet --recipe multiview
  train_mixed multiview-2 --start-from "$RUNS/multiview-1" --recipe multiview --seed 1 --set ema_fraction=0.1
  train_mixed multiview-3 --start-from "$RUNS/multiview-2" --recipe longer --seed 2 --epochs 8 "${VOTES[@]}" \
    --set learning_rate=0.003 ema_fraction=0.1
  train_mixed multiview-4 --start-from "$RUNS/multiview-3" --recipe finish "${VOTES[@]}"
  train multiview "${ALL_VIEWS[@]}" --start-from "$RUNS/multiview-4" --recipe longer --seed 4 --epochs 5 \
    "${VOTES[@]}" "${ROBUST[@]}" --set learning_rate=0.002 ema_fraction=0.1 finish_fraction=0.1 ;;
sources)
  train_source none "$FERPLUS"
  train_source london "$FERPLUS" "$LONDON" --repeat 1 6
  train_source renders "$FERPLUS" crowd --repeat 1 0.3
  train_source turned "$FERPLUS" --set pose=0.2
  train_source all "${ALL_VIEWS[@]}" --set pose=0.2 ;;
frontal) run_experiment frontal --rows frontal ;;
all-views) run_experiment all-views --rows all-views ;;
ladder) run_experiment ladder --recipe gpu --set batch_size=16 --rows "${LADDER[@]}" ;;
ld-gan) train "$target" crowd "$LONDON" --repeat 1 6 --model ld-gan ;;
ld-gan-warp) python scripts/train_warp_frontaliser.py "$FER2013" "$LONDON" --out "$RUNS/$target" "${@:2}" ;;

# These have no record yet. They need a GPU, or days on a CPU, and their recipes are untuned.
comparison) compare ;;
ablation) compare --runs 3 --rows lwcnn lwcnn-non-local lwcnn-se lwcnn-plain ;;
long-ladder) run_experiment "$target" --recipe gpu --runs 3 --rows "${LADDER[@]}" hard-labels ;;
rivals) run_experiment ladder --recipe gpu --set batch_size=16 --rows ld-gan tp-gan dr-gan dr-gan-adam ff-gan ;;
paper-width) run_experiment "$target" --recipe gpu --width paper --rows paper ;;
teacher-[0-9])
  train "$target" "$FER2013" --model resnet18-full-resolution --recipe gpu --epochs 50 --seed "${target##*-}" ;;
distilled-small) distil teacher "$FER2013" "${SMALL[@]}" ;;
distilled-lwcnn) distil teacher "$FER2013" --model lwcnn --epochs 60 ;;
multiview-teacher-[0-9])
  train "$target" "${ALL_VIEWS[@]}" --model resnet18-full-resolution --recipe gpu --epochs 40 \
    --seed "${target##*-}" "${VOTES[@]}" "${ROBUST[@]}" ;;
distilled-multiview)
  distil multiview-teacher "${ALL_VIEWS[@]}" --depths 1 3 10 8 --epochs 120 "${ROBUST[@]}" \
    --set votes=true distillation_weight=0.7 mixup=0.3 ;;
*) echo "There is no target '$target'. They are listed in $0." >&2; exit 2 ;;
esac
