"""One step of the TUI's dial on MovieLens-1M, from the key to the finished frame."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import provfair
from benchmarks import datasets
from provfair_cli.tui.app import ProvfairApp

SIZE, STEPS = (160, 50), 9


async def step_times(path: Path) -> list[float]:
    app, times = ProvfairApp(str(path)), []
    async with app.run_test(size=SIZE) as pilot:
        while not (app.workbench and app.workbench.view.frontier):
            await pilot.pause(0.2)
        workbench = app.workbench
        for _ in range(STEPS):
            await app.workers.wait_for_complete()
            await pilot.pause()
            earlier, drawn, start = workbench.view.outcome, asyncio.Event(), time.perf_counter()
            workbench.action_turn(1)
            while workbench.view.outcome is earlier:
                await asyncio.sleep(0.005)
            workbench.call_after_refresh(drawn.set)
            await drawn.wait()
            times.append(time.perf_counter() - start)
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        provfair.train(datasets.movielens()).save(path := Path(folder) / "trained.npz")
        median = statistics.median(asyncio.run(step_times(path)))
    print(f"A step takes {median:.2f} s at {SIZE[0]} × {SIZE[1]}, as the median of {STEPS}.")
