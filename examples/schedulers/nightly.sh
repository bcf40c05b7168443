#!/bin/sh
# Assigns, exports what is served, then analyzes. cron has no retries, so this tries again when the
# warehouse fails.
# ABNET names the program, as cron's PATH holds no virtual environment.
cd "$(dirname "$0")" || exit

run() {
    for wait in 0 60 300; do
        sleep "$wait"
        "${ABNET:-abnet}" "$@" experiment.yaml
        status=$?
        [ "$status" -eq 4 ] || break
    done
    return "$status"
}

run assign
assigned=$?
# A stop must reach the file even on a night when assign fails.
run export --to parquet || exit
# After a failed health check in assign, analyze still runs, to mark the results and exit with 3.
[ "$assigned" -eq 0 ] || [ "$assigned" -eq 3 ] || exit "$assigned"
run analyze
