"""Work through many files on all cores, with a progress bar, and name every unreadable one."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from joblib import cpu_count
from tqdm import tqdm

from kneekit.config.errors import KneekitError
from kneekit.datasets.images import UnreadableError

S = TypeVar("S")
T = TypeVar("T")
QUIET_SECONDS = 1.5


def progress(items: Iterable[T] | None, doing: str, total: int | None = None) -> "tqdm[T]":
    """`items`, with a bar on stderr if that is a terminal and they take a while."""
    return tqdm(items, doing, total, leave=False, disable=None, delay=QUIET_SECONDS, unit="")


def on_all_cores(function: Callable[[S], T], items: Sequence[S], doing: str) -> list[T]:
    with ThreadPoolExecutor(min(8, cpu_count())) as pool:
        return list(progress(pool.map(function, items), doing, len(items)))


def try_files(function: Callable[[Path], T], paths: Sequence[Path]) -> list[T | UnreadableError]:
    """Apply `function` to each file, on all cores. An unreadable file gives its error in place of a result."""

    def attempt(path: Path) -> T | UnreadableError:
        try:
            return function(path)
        except UnreadableError as error:
            return UnreadableError(path, error.reason)  # Without the traceback, which holds on to the pixels.

    return on_all_cores(attempt, paths, "Reading files")


def all_unreadable(faults: Iterable[UnreadableError]) -> KneekitError:
    return KneekitError(
        "\n  ".join(["These files cannot be read. Replace or remove them:", *map(str, faults)])
    )


def map_files(function: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """Like `try_files`, but every unreadable file is named in one error."""
    results = try_files(function, paths)
    if faults := [result for result in results if isinstance(result, UnreadableError)]:
        raise all_unreadable(faults)
    return [result for result in results if not isinstance(result, UnreadableError)]


def duration_in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 90 * 60 else f"{seconds / 3600:.1f} hours"
