"""provfair beside its peers, on the same data and threads. Prints the table in docs/performance.md."""

import argparse
import warnings

from benchmarks.speed import constraints, files, lists, logs, training

SCALABLE = [
    files.evaluate_files,
    files.evaluate_train,
    files.rerank_files,
    files.evaluate_frames,
    files.input_shapes,
    logs.sliced_log,
]
ROWS = [
    *SCALABLE,
    files.cold_start,
    lists.start_up,
    training.time_to_accuracy,
    training.train_command,
    training.accuracy,
    training.epoch_costs,
    lists.candidates,
    lists.balance,
    constraints.many_constraints,
    constraints.ties,
    lists.evaluate,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' advice on BLAS threads, which are set here
    by_name = {rows.__name__: rows for rows in ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of {', '.join(by_name)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the users of the first six")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(by_name):
        parser.error(f"No such rows: {', '.join(unknown)}. There are {', '.join(by_name)}.")
    print("| work | provfair | against | ratio |\n| --- | --- | --- | ---: |")
    for rows in map(by_name.get, given.rows or by_name):
        for row in rows(given.scale) if rows in SCALABLE else rows():
            print(row, flush=True)
