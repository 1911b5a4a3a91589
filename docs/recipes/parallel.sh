#!/usr/bin/env bash
# usage: parallel.sh SHARDS [RUN-OPTION...] PROGRAM [ARG...]
# Searches in SHARDS parts with GNU parallel, then merges what they found into racefuzz.db.
# To use other machines that share this directory, set PARALLEL='--sshlogin a,b --workdir .'.
set -euo pipefail
shards=$1
shift

mkdir -p shards
for ((i = 1; i <= shards; i++)); do
    [[ ! -f racefuzz.db ]] || racefuzz merge "shards/$i.db" racefuzz.db
done

# parallel's own status counts the failed jobs, so racefuzz's are read from the log.
# -I leaves a {} in the program's arguments alone.
seq "$shards" | parallel --quote --tag --joblog shards/log -I '{shard}' \
    racefuzz run -j 1 --keep-going --shard "{shard}/$shards" --corpus 'shards/{shard}.db' "$@" || true

racefuzz merge racefuzz.db shards/*.db
racefuzz list
exit "$(awk -F '\t' 'NR > 1 { status = $8 ? 2 : $7; if (status == 2 || worst != 2 && status > worst) worst = status }
    END { print worst + 0 }' shards/log)"
