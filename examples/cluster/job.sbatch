#!/bin/sh
#SBATCH --job-name=hatools
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=1:00:00
#
# One step of the Makefile beside this script, as submit.sh queues it:
#
#     sbatch job.sbatch FOLDER template DATA=/my/hcp
#     PER_TASK=10 sbatch --array=1-900 job.sbatch FOLDER subject DATA=/my/hcp
#     sbatch job.sbatch FOLDER all DATA=/my/hcp
#
# An array task takes PER_TASK subjects, counted after the first SUBJECTS_BEFORE, and goes on past one
# that fails. A job that meets its time limit carries on when it is submitted again.
set -eu
folder=$1
shift
threads=${SLURM_CPUS_PER_TASK:-1}
per_task=${PER_TASK:-1}
OMP_NUM_THREADS=$threads exec make -k -C "$folder" "$@" THREADS="$threads" PER_TASK="$per_task" \
    N=$((${SUBJECTS_BEFORE:-0} + (${SLURM_ARRAY_TASK_ID:-1} - 1) * per_task + 1))
