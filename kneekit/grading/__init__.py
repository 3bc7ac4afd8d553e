"""Grade new images, with the shipped grader or a finished run. For teaching and research, not for diagnosis."""

from kneekit.grading.grader import Grader, grade

__all__ = ["Grader", "grade"]
