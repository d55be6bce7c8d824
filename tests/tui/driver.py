"""Drives the app by its keys, and reads what is on its screen."""

import asyncio
import re
from contextlib import asynccontextmanager
from functools import wraps

from provfair_cli.tui.app import ProvfairApp

SMALL, LARGE = (80, 24), (160, 50)
_SECONDS_TO_HANG = 180


def in_event_loop(test):
    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), _SECONDS_TO_HANG))

    return run


@asynccontextmanager
async def started(path=None, size=SMALL, settings=None):
    app = ProvfairApp(path, settings)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Driver(app, pilot)


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def view(self):
        return self.app.workbench.view

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def numbers(self, label):
        """Those on the line that has the label, after it, without their margins of error."""
        line = next(line for line in self.text.splitlines() if label in line).partition(label)[2]
        return [float(number) for number in re.findall(r"(?<![±\d.])[-+]?\d+\.\d+", line)]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def settle(self):
        """Wait for the stages, the dial and the frontier. Other workers may be waiting for an answer."""
        await self.pilot.pause()
        while busy := [w for w in self.app.workers if w.group in ("stages", "frontier") and w.is_running]:
            await asyncio.gather(*(worker.wait() for worker in busy), return_exceptions=True)
            await self.pilot.pause()

    async def sees(self, text):
        try:
            async with asyncio.timeout(_SECONDS_TO_HANG / 2):
                while text not in self.text:
                    await self.settle()
                    await self.pilot.pause(0.25)
        except TimeoutError:
            raise AssertionError(f"{text!r} never appeared in\n{self.text}") from None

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
            control.first().focus()
            await self.pilot.pause()
            control.first().value = text
            await self.pilot.pause()

    async def show(self, view):
        self.app.workbench.action_view(view)
        await self.pilot.pause()
        await self.pilot.pause()
