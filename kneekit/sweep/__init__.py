"""A grid of runs, executed lesson by lesson on a Dask cluster."""

from kneekit.sweep.jobs import run_sweep

__all__ = ["run_sweep"]
