import tempfile

import pytest
from provfair.parts import pieces

from provfair.core import limits


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    """Any Parquet table counts as large, and nothing may be left in the temporary folder."""
    monkeypatch.setattr(limits, "MAX_HELD_PARQUET_ROWS", 0)
    monkeypatch.setattr(pieces, "ROWS_PER_PIECE", 2_500)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield temporary
    assert not list(temporary.glob("provfair-*"))
