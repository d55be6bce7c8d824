import sys


def test_kernels_run_where_no_cache_can_be_written(tmp_path, shell):
    """Files stand where the cache folders would go, which stops even the superuser."""
    (tmp_path / "mine.py").write_text(
        "from provfair.compiled import kernel\n@kernel\ndef double(x):\n    return 2 * x\nprint(double(21))\n"
    )
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))

    result = shell(f"'{sys.executable}' mine.py", **blocked)

    assert (result.stdout, result.stderr) == ("42\n", "")
