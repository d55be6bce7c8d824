#!/bin/sh
# Audit, explain, fix, serve and monitor. Run it in a copy of examples/data, as `make demo` does.
set -eu

step() {
  printf '\n== %s\n' "$1"
}

run() {
  printf '$ provfair %s\n' "$*"
  provfair "$@" || [ $? -eq 1 ]  # 1 is a failed gate, which two of the steps are meant to show
}

step "Audit: these lists are unfair, so the gate should fail"
run evaluate scores.csv --providers providers.csv --max-delta-e 0.01

step "Explain"
run explain scores.csv --providers providers.csv --train train.csv

step "Fix"
run rerank scores.csv --providers providers.csv --save-policy policy.json -o fair.csv
run evaluate fair.csv --baseline scores.csv --providers providers.csv --test test.csv --max-delta-e 0.01

step "Serve"
run apply policy.json scores.csv -o served.csv

step "Monitor: one market of this log goes wrong, so the gate should fail"
run evaluate log.csv --providers providers.csv --slice market --over day --max-delta-e 0.05 --report report.html
