"""Drives the app by its keys, and reads what is on its screen."""

import asyncio
import re
from contextlib import asynccontextmanager
from functools import partial, wraps
from unittest.mock import patch

from provfair_cli.tui import runner
from provfair_cli.tui.app import ProvfairApp

SMALL, LARGE = (80, 24), (160, 50)
_SECONDS_TO_HANG, _FRAMES_TO_DRAW, _SECONDS_PER_FRAME = 180, 20, 0.05


def in_event_loop(test):
    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), _SECONDS_TO_HANG))

    return run


async def _until_idle(app, *_):
    """Handle every waiting message and draw every waiting frame. Textual would sleep until they are done."""
    ready = asyncio.get_running_loop()._ready
    while True:
        await asyncio.sleep(0)
        if not ready and app.screen_stack:
            app.screen._on_timer_update()
        if not ready:
            return


@asynccontextmanager
async def started(path=None, size=SMALL, settings=None):
    app, calls, submit = ProvfairApp(path, settings), [], runner._THREADS.submit

    def noting(*arguments):
        calls.append(submit(*arguments))
        return calls[-1]

    with (
        patch.object(runner._THREADS, "submit", noting),
        patch.object(runner, "_DEBOUNCE_SECONDS", 0),
        # Only the frames that a test reads are painted, by `Driver.text`.
        patch("textual._compositor.Compositor.render_update", lambda *_, **__: None),
        patch("textual.app.wait_for_idle", partial(_until_idle, app)),
        patch("textual.pilot.wait_for_idle", partial(_until_idle, app)),
    ):
        async with app.run_test(size=size, notifications=True) as pilot:
            yield Driver(app, pilot, calls)


class Driver:
    def __init__(self, app, pilot, calls):
        self.app, self.pilot, self._calls = app, pilot, calls

    @property
    def view(self):
        return self.app.workbench.view

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def numbers(self, label):
        """Those on the line that has the label, after it, without their intervals."""
        line = next(line for line in self.text.splitlines() if label in line).partition(label)[2]
        line = re.sub(r"\[.*?]", "", line)
        return [float(number) for number in re.findall(r"(?<![±\d.])[-+]?\d+\.\d+", line)]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def settle(self):
        """Wait for all work. Other workers than these may be waiting for an answer from a dialog."""
        while True:
            await self.pilot.pause()
            workers = [w.wait() for w in self.app.workers if w.group in ("stages", "extras") and w.is_running]
            calls = [self._calls.pop() for _ in list(self._calls)]
            if not (workers or calls):
                return
            await asyncio.gather(*workers, *map(asyncio.wrap_future, calls), return_exceptions=True)

    async def sees(self, text):
        for _ in range(_FRAMES_TO_DRAW):
            if text in self.text:
                return
            await self.settle()
            if text not in self.text:
                await asyncio.sleep(_SECONDS_PER_FRAME)  # it may be waiting for one of the app's timers
        raise AssertionError(f"{text!r} never appeared in\n{self.text}")

    async def type(self, text):
        self.app.focused.insert_text_at_cursor(text)
        await self.settle()

    async def enter(self, text):
        """Put text in the field that has the focus, and press Enter."""
        self.app.focused.value = text
        await self.pilot.pause()
        await self.press("enter")

    async def fill(self, stage, **texts):
        """Open a stage's form, and type into its fields."""
        await self.pilot.press(stage)
        for name, text in texts.items():
            control = (
                self.app.screen.query(f"#field-{name.replace('_', '-')}").first().query("Input, Dropdown")
            )
            self.app.screen.set_focus(control.first())
            control.first().value = text
            if name in ("method", "backbone"):
                await self.pilot.pause()
        await self.pilot.pause()

    async def show(self, view):
        self.app.workbench.action_view(view)
        await self.pilot.pause()
        await self.settle()
        assert self.text
