"""HTML from the templates beside this file. Every value is escaped, so names stay text."""

from typing import Any

import jinja2


def page_start(name: str) -> str:
    """How a page of this kind begins."""
    return f'<!doctype html>\n<html lang="en" data-kneekit="{name}">'


def render(name: str, **values: Any) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("kneekit.evaluation"), autoescape=True)
    return templates.get_template(f"{name}.html.jinja").render(kind=name, **values)
