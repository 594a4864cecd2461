#!/bin/bash
#SBATCH --job-name=nipype-rsa
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#
# One participant for each array task, all into one output directory. For 20 participants:
#
#   sbatch --array=0-19 slurm_array.sh BIDS_DIR OUTPUT_DIR --features clip.tsv --atlas dseg.nii.gz
#
# nipype-rsa uses the cores and memory that the task was given.
set -euo pipefail

bids_dir=$1
output_dir=$2
shift 2
participants=("$bids_dir"/sub-*/)
label=$(basename "${participants[SLURM_ARRAY_TASK_ID]}")

exec nipype-rsa "$bids_dir" "$output_dir" participant --participant-label "$label" "$@"
