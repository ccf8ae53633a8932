#!/bin/sh
# Fills this user's kernel cache by training each built-in method briefly, with validation rows and without.
set -eu
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
for goal in 0.01 none; do
    rasidnet run hwang-radial --goal "$goal" --seeds 1 --db "$scratch/jobs.db" \
        --method hybrid --method rasid --method correlation --method mlp >/dev/null
done
