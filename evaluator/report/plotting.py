"""The parts of matplotlib that the figures use. They need no backend, so the user's choice must not stop them."""

import os
import sys
from contextlib import suppress

# Jupyter names its backend to every command, and matplotlib refuses to load if that one is not installed.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    from matplotlib import rc_context, rcParams
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator, PercentFormatter
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend

if _backend:
    with suppress(ValueError):  # The user's own plots still need it.
        rcParams["backend"] = _backend

__all__ = ["Figure", "Line2D", "LinearSegmentedColormap", "MaxNLocator", "PercentFormatter", "rc_context"]
