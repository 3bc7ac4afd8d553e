"""Aids for the lessons. None of them writes to a run folder."""

from kneekit.teaching.exercises import check
from kneekit.teaching.showing import layer_table, read_rows, sample_by_grade, source
from kneekit.teaching.widgets import sliders

__all__ = ["check", "layer_table", "read_rows", "sample_by_grade", "sliders", "source"]
