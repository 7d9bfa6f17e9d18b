#!/bin/sh
# Queues the template, then one array whose tasks share out the subjects, then the statistics.
# Arguments are the Makefile's variables. Run it again to finish whatever failed or ran out of time.
# sbatch takes its own settings from variables such as SBATCH_PARTITION and SBATCH_TIMELIMIT.
set -eu
folder=$(cd "$(dirname "$0")" && pwd)
count=$(make -s --no-print-directory -C "$folder" count "$@")
# By default SLURM takes array indices up to 1,000 (MaxArraySize), and holds 10,000 jobs of all its
# users (MaxJobCount), of which each task is one.
most=${ARRAY_SIZE:-1000}
per_task=$(((count + most - 1) / most))
tasks=$(((count + per_task - 1) / per_task))

queue() {
    sbatch --parsable --kill-on-invalid-dep=yes "$@" | cut -d ';' -f 1 | grep .
}

template=$(queue "$folder/job.sbatch" "$folder" template "$@")
array=$(queue --dependency="afterok:$template" --array="1-$tasks" --export="ALL,PER_TASK=$per_task" \
    "$folder/job.sbatch" "$folder" subject "$@")
last=$(queue --dependency="afterok:$array" --mem=8G "$folder/job.sbatch" "$folder" all "$@")
echo "Queued $count subjects in $tasks tasks. The results are ready when job $last ends."
