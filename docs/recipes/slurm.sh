#!/usr/bin/env bash
# usage: slurm.sh SHARDS [RUN-OPTION...] PROGRAM [ARG...]
# Submits a job array that searches in SHARDS parts, and a job that then merges them into racefuzz.db.
# Give --time, and a longer Slurm limit in SBATCH_TIMELIMIT.
set -euo pipefail

if [[ $1 == --task ]]; then
    shift
    # A corpus of its own, since SQLite's locks are not to be trusted on a network file system.
    corpus=shards/$SLURM_ARRAY_TASK_ID.db
    [[ ! -f racefuzz.db ]] || racefuzz merge "$corpus" racefuzz.db
    exec racefuzz run --keep-going --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
        -j "$SLURM_CPUS_ON_NODE" --corpus "$corpus" "$@"
fi

shards=$1
shift
mkdir -p shards
array=$(sbatch --parsable --job-name racefuzz --array "1-$shards" --output 'shards/%a.log' "$0" --task "$@")
sbatch --job-name racefuzz-merge --dependency "afterany:${array%%;*}" --output shards/merge.log \
    --wrap 'racefuzz merge racefuzz.db shards/*.db && racefuzz list'
