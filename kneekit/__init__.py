"""Helpers of the kneekit course. For teaching and research, not for diagnosis."""

__version__ = "0.2.0"
