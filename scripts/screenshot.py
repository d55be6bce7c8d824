"""Draw docs/images/tui.svg: the terminal app on the demo data, with the dial a little short of the target."""

import asyncio
import re
from pathlib import Path

from provfair_cli.tui.app import ProvfairApp

OUTPUT = Path(__file__).parent.parent / "docs" / "images" / "tui.svg"
SIZE = 160, 50
FONTS = "DejaVu Sans Mono, Menlo, Consolas, monospace"


async def screenshot() -> str:
    app = ProvfairApp()
    async with app.run_test(size=SIZE) as pilot:
        for keys in (["enter"], ["left"] * 3):
            await pilot.press(*keys)
            while app.workers:
                await app.workers.wait_for_complete()
                await pilot.pause()
        await pilot.pause()
        return app.export_screenshot(title="provfair tui", simplify=True)


def self_contained(svg: str) -> str:
    """Without the fonts that Rich links to, and with spaces that every viewer keeps."""
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("font-size: 20px", "font-size: 20.27px")  # these fonts' letters then fill a cell
    return svg.replace("Fira Code, monospace", FONTS).replace("<svg ", '<svg xml:space="preserve" ', 1)


if __name__ == "__main__":
    OUTPUT.parent.mkdir(exist_ok=True)
    OUTPUT.write_text(self_contained(asyncio.run(screenshot())), encoding="utf-8")
    print(f"Wrote {OUTPUT.name}.")
