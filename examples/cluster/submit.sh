#!/bin/sh
# Queues the template, then an array with a task for each subject, then the statistics.
# Arguments are the Makefile's variables. Run it again to finish whatever failed or ran out of time.
# sbatch takes its own settings from variables such as SBATCH_PARTITION and SBATCH_TIMELIMIT.
set -eu
folder=$(cd "$(dirname "$0")" && pwd)
count=$(make -s --no-print-directory -C "$folder" count "$@")
# SLURM's usual limit on the size of an array.
most=${ARRAY_SIZE:-1000}

queue() {
    sbatch --parsable --kill-on-invalid-dep=yes "$@" | cut -d ';' -f 1 | grep .
}

template=$(queue "$folder/job.sbatch" "$folder" template "$@")
arrays=
before=0
while [ "$before" -lt "$count" ]; do
    size=$((count - before < most ? count - before : most))
    arrays=$arrays:$(queue --dependency="afterok:$template" \
        --array="1-$size" --export="ALL,SUBJECTS_BEFORE=$before" "$folder/job.sbatch" "$folder" subject "$@")
    before=$((before + size))
done
last=$(queue --dependency="afterok$arrays" --mem=8G "$folder/job.sbatch" "$folder" all "$@")
echo "Queued $count subjects. The results are ready when job $last ends."
