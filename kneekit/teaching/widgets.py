"""Sliders for a reader, and a plain picture for a batch run."""

import inspect
from collections.abc import Callable

from kneekit.evaluation.figures import Picture, has_reader


def sliders(draw: Callable[..., Picture], **ranges: tuple[float, float, float]) -> None:
    """Show `draw`'s picture, with a slider (lowest, highest, step) for each of its named arguments."""
    from IPython.display import display
    from ipywidgets import interactive

    if not has_reader():
        display(draw())
        return
    panel = interactive(lambda **values: display(draw(**values)), **_controls(draw, ranges))
    display(panel)


def _controls(
    draw: Callable[..., Picture], ranges: dict[str, tuple[float, float, float]]
) -> dict[str, object]:
    from ipywidgets import FloatSlider, IntSlider

    defaults = inspect.signature(draw).parameters
    return {
        name: (IntSlider if isinstance(step, int) else FloatSlider)(
            defaults[name].default, min=lowest, max=highest, step=step, continuous_update=False
        )
        for name, (lowest, highest, step) in ranges.items()
    }
