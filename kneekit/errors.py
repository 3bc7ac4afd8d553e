"""The one exception that is addressed to the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class KneekitError(Exception):
    """Something that the user can put right. The message says what, and how."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a stack of frames that would bury the advice.
        return [f"KneekitError: {self}"]


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> KneekitError:
    choices = list(choices)
    close = get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
    return KneekitError(f"Unknown {kind} '{name}'. {hint}")
