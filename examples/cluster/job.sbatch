#!/bin/sh
#SBATCH --job-name=hatools
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=1:00:00
#
# One step of the Makefile beside this script, as submit.sh queues it:
#
#     sbatch job.sbatch FOLDER template DATA=/my/hcp
#     sbatch --array=1-900 job.sbatch FOLDER subject DATA=/my/hcp
#     sbatch job.sbatch FOLDER all DATA=/my/hcp
#
# A job that meets its time limit carries on from its finished work when it is submitted again.
set -eu
folder=$1
shift
threads=${SLURM_CPUS_PER_TASK:-1}
OMP_NUM_THREADS=$threads exec make -C "$folder" "$@" THREADS="$threads" \
    N=$((${SLURM_ARRAY_TASK_ID:-1} + ${SUBJECTS_BEFORE:-0}))
