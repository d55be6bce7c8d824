import tempfile

import pytest

from provfair.core import limits
from provfair.io import blocks
from provfair.io.tables import containers, content, read


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch, tmp_path):
    """Small chunks and blocks, arrays that go to files at once, and nothing left in the temporary folder."""
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 64)
    monkeypatch.setattr(containers, "CHUNK_ROWS", 1_000)
    monkeypatch.setattr(read, "HEAD_ROWS", 1_000)
    monkeypatch.setattr(content, "CHUNK_BYTES", 30_000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1_500)
    monkeypatch.setattr(blocks, "_ENTRIES_PER_PARTITION", 1_000)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield temporary
    assert not list(temporary.glob("provfair-*"))
