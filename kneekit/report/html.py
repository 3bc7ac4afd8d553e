"""Self-contained pages, from the templates beside this file. Every value is escaped, so names stay text."""

from pathlib import Path
from typing import Any

import jinja2

from kneekit.config.files import check_replaceable, write_bytes


def check_page_replaceable(kind: str, path: Path | None, command: str) -> None:
    check_replaceable(path, f'<!doctype html>\n<html lang="en" data-kneekit="{kind}">', command)


def write_page(kind: str, path: Path, layout: str = "", **values: Any) -> None:
    loader = jinja2.PackageLoader("kneekit.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = templates.get_template(f"{layout or kind}.html.jinja").render(kind=kind, **values)
    write_bytes(path, page.encode(errors="replace"))
