"""Build the web site from the README, the lessons and the manual. No notebook is executed."""

import argparse
import base64
import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from sphinx.cmd.build import build_main

from kneekit.course.handout import copy_course

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
SETTINGS = ROOT / "docs" / "site"
# Each block's first lesson.
BLOCKS = {0: "Data", 5: "Networks", 10: "Fusion", 14: "Judging a model", 17: "Beyond one dataset"}
STUDY = ["docs/quizzes", "docs/project", "docs/glossary", "docs/bibliography"]
# By a cell's tag: the part of it to fold, and what to call that.
FOLDS = {
    "install": ("hide-cell", "the cell that installs the kit"),
    "parameters": ("hide-cell", "the parameters"),
    "solution": ("hide-cell", "the solution"),
    "check": ("hide-output", "what the solution finds"),
}
# pages.yml pushes the student copies there, because Colab opens notebooks from a branch and not from a site.
COLAB_BRANCH = "colab"
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
_NAMED_PAGE = re.compile(r"(?<!\[)`(docs/[\w-]+\.md(?:#[\w-]+)?)`")


class Sources:
    """A folder for Sphinx, laid out like the repository, with whatever the added pages link to."""

    def __init__(self, folder: Path, github: str) -> None:
        self.folder, self.github = folder, github
        self.added: set[Path] = set()

    def add(self, path: Path) -> Path:
        """Return where `path` stands in the folder."""
        # GitHub Pages leaves out hidden names, such as .github.
        parts = (
            ["index.md"] if path == README else [part.lstrip(".") for part in path.relative_to(ROOT).parts]
        )
        target = self.folder.joinpath(*parts)
        as_it_is = path.is_file() and (path.suffix == ".svg" or b"\0" in path.read_bytes())
        if not as_it_is and path.suffix not in {".md", ".ipynb"}:
            target = target.with_name(f"{target.name}.md")
        if path in self.added:
            return target
        self.added.add(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if as_it_is:
            shutil.copyfile(path, target)
        elif path.suffix == ".ipynb":
            nbformat.write(self._lesson(path), target)
        elif path.suffix == ".md":
            # An orphan need not be in the menu.
            text = self._linked(path.read_text(encoding="utf-8"), path)
            target.write_text(f"---\norphan: true\n---\n{text}", encoding="utf-8")
        else:
            target.write_text(self._view(path), encoding="utf-8")
        return target

    def _linked(self, text: str, page: Path) -> str:
        def follow(link: re.Match[str]) -> str:
            path = (page.parent / link[0]).resolve()
            if ROOT not in path.parents or not path.exists():
                return link[0]  # Sphinx reports it.
            here = self.folder / page.parent.relative_to(ROOT)
            return Path(os.path.relpath(self.add(path), here)).as_posix()

        return _LINK.sub(follow, text)

    def _view(self, path: Path) -> str:
        """A page that shows a text file, or the names in a folder."""
        name = path.relative_to(ROOT).as_posix()
        if path.is_dir():
            text = "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.glob("[!._]*")))
        else:
            text = path.read_text(encoding="utf-8")
        link = f"[Open on GitHub](https://github.com/{self.github}/blob/HEAD/{name})" if self.github else ""
        return f"---\norphan: true\nnosearch: true\n---\n# `{name}`\n\n{link}\n\n~~~~~\n{text}\n~~~~~\n"

    def _lesson(self, path: Path) -> nbformat.NotebookNode:
        notebook = nbformat.read(path, as_version=4)
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        code[0].metadata.setdefault("tags", []).append("install")
        for cell in code:
            for tag in FOLDS.keys() & cell.metadata.get("tags", []):
                fold, what = FOLDS[tag]
                cell.metadata.tags.append(fold)
                cell.metadata.mystnb = {
                    "code_prompt_show": f"Show {what}",
                    "code_prompt_hide": f"Hide {what}",
                }
            for output in cell.outputs:
                self._keep_alt_text(output)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = self._linked(_NAMED_PAGE.sub(r"[`\1`](../\1)", cell.source), path)
        title, _, rest = notebook.cells[0].source.partition("\n")
        notebook.cells[0].source = f"{title}\n\n{self._launcher(path.name)}\n{rest}"
        return notebook

    def _keep_alt_text(self, output: nbformat.NotebookNode) -> None:
        """MyST-NB does not read an output's alt text, so the figure becomes a Markdown image."""
        for kind in {"image/png", "image/jpeg"} & output.get("data", {}).keys():
            picture = base64.b64decode(output.data[kind])
            name = f"{hashlib.sha256(picture).hexdigest()[:16]}.{kind.removeprefix('image/')}"
            (self.folder / name).write_bytes(picture)
            alt = output.metadata.get(kind, {}).get("alt", "")
            # As character references, punctuation is not taken for Markdown.
            alt = re.sub(r"[^\w ]|_", lambda sign: f"&#{ord(sign[0])};", alt)
            output.data = {"text/markdown": f"![{alt}](/{name})"}

    def _launcher(self, name: str) -> str:
        download = f'<a class="launch" href="../student/notebooks/{name}" download>Download the notebook</a>'
        if not self.github:
            return f"{download} and [upload it to Colab](../docs/install.md#colab-and-kaggle).\n"
        colab = f"https://colab.research.google.com/github/{self.github}/blob/{COLAB_BRANCH}/notebooks/{name}"
        return f'<a class="launch" href="{colab}">Open in Colab</a> {download}\n'


def gather(folder: Path, github: str) -> None:
    sources = Sources(folder, github)
    menu: dict[str, list[str]] = {}
    for lesson in sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb")):
        sources.add(lesson)
        block = BLOCKS[max(first for first in BLOCKS if first <= int(lesson.name[:2]))]
        menu.setdefault(block, []).append(f"notebooks/{lesson.stem}")
    pages = [f"docs/{sources.add(page).stem}" for page in sorted(ROOT.glob("docs/*.md"))]
    # The manual keeps the order of the README's table, which is where the README last links to each page.
    readme = README.read_text(encoding="utf-8")
    pages.sort(key=lambda page: readme.rfind(f"({page}.md)") % len(readme))
    menu |= {"Study": STUDY, "Manual": [page for page in pages if page not in STUDY]}
    with sources.add(README).open("a", encoding="utf-8") as home:
        for caption, names in menu.items():
            print("\n```{toctree}", ":hidden:", f":caption: {caption}", *names, "```", sep="\n", file=home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=SETTINGS / "_build", help="default: docs/site/_build")
    parser.add_argument("--github", default="", metavar="OWNER/NAME", help="the repository, for Colab links")
    arguments = parser.parse_args()
    out, github = arguments.out, arguments.github
    if github and not re.fullmatch(r"[\w-]+/[\w.-]+", github):
        parser.error(f"--github takes OWNER/NAME; got '{github}'.")
    # The folder is replaced, so that a renamed page does not linger.
    if out.is_file() or (any(out.glob("*")) and not (out / "searchindex.js").exists()):
        parser.error(f"{out} holds something other than a built site. Choose another folder.")

    with tempfile.TemporaryDirectory() as temporary:
        sources, built, cache = (Path(temporary).resolve() / name for name in ("sources", "built", "cache"))
        gather(sources, github)
        if build_main(["-q", "-W", "-c", str(SETTINGS), "-d", str(cache), str(sources), str(built)]):
            sys.exit("The site was not built, because of the warnings above.")
        copy_course(built / "student", student=True, repository=github and f"https://github.com/{github}.git")
        if out.exists():
            shutil.rmtree(out)
        shutil.copytree(built, out)
    print(f"Built. To view it: python -m http.server --bind 127.0.0.1 --directory {out}")


if __name__ == "__main__":
    main()
