"""provfair beside its peers, on the same data and threads. `make bench ROWS=balance` runs only those rows."""

import sys
import warnings

from benchmarks.speed import lists, training

ROWS = [
    training.time_to_accuracy,
    training.accuracy,
    training.epoch_costs,
    lists.candidates,
    lists.balance,
    lists.evaluate,
    lists.start_up,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' advice on BLAS threads, which are set here
    by_name = {rows.__name__: rows for rows in ROWS}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No such rows: {', '.join(unknown)}. There are {', '.join(by_name)}.")
    print("| work | provfair | against | ratio | goal |\n| --- | --- | --- | ---: | --- |")
    for name in sys.argv[1:] or by_name:
        for row in by_name[name]():
            print(row, flush=True)
