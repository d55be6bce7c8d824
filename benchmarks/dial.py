"""One step of each of the TUI's dials on MovieLens-1M, from the key to the knob and to the finished frame."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import provfair
from benchmarks import datasets
from provfair_cli.tui.app import ProvfairApp, TuningBench

SIZE, STEPS, DIALS = (160, 50), 7, 3


async def drawn(bench: TuningBench) -> float:
    done = asyncio.Event()
    bench.call_after_refresh(done.set)
    await done.wait()
    return time.perf_counter()


async def step(bench: TuningBench) -> tuple[float, float]:
    earlier, start = bench.view.outcome, time.perf_counter()
    bench.action_turn(1)
    knob = await drawn(bench)
    while bench.view.outcome is earlier:
        if bench.view.failure:
            raise bench.view.failure.error
        await asyncio.sleep(0.005)
    return knob - start, await drawn(bench) - start


async def main(path: Path) -> None:
    app = ProvfairApp(str(path))
    async with app.run_test(size=SIZE) as pilot:

        async def idle() -> None:
            await pilot.pause()
            while app.workers:
                await pilot.pause(0.1)

        await idle()
        bench = app.workbench
        print(f"Medians of {STEPS} steps at {SIZE[0]} × {SIZE[1]}:")
        for _ in range(DIALS):
            times = []
            for _ in range(STEPS):
                times.append(await step(bench))
                await idle()
            knob, lists = map(statistics.median, zip(*times, strict=True))
            print(
                f"{bench.view.dial.subject}: the knob moves in {knob:.2f} s, and the lists in {lists:.2f} s"
            )
            for key in "equals_sign", "d":
                await pilot.press(key)
                await idle()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        provfair.train(datasets.movielens()).save(path := Path(folder) / "trained.npz")
        asyncio.run(main(path))
