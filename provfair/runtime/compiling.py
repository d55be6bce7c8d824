"""What Numba is compiling, for an interface to say why work is slow. Reading it does not import Numba."""

COMPILING: list[object] = []
"""The kernels that are being compiled now, because the cache did not have them."""
