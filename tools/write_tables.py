"""Fill in the manual's tables from the stored runs and benchmarks. Each stands between two HTML comments."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import kneekit
from kneekit.report.claims import TOLERANCE
from kneekit.report.comparison import headline_runs, headlines
from kneekit.runs.results import StoredRun

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in ("results", "speed", "model-card"))]
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _headlines(runs: Sequence[StoredRun]) -> pd.DataFrame:
    table = headlines(runs).reset_index()
    for name in "dataset", "recipe", "protocol":
        table[name] = table[name].str.replace(r"^(\w+)", r"`\1`", regex=True)
    table["qwk"] = [kappa.point for kappa in table["qwk"]]
    titles = {
        "the paper, %": "the paper",
        "accuracy": "our test accuracy, % (95% interval)",
        "qwk": "quadratic kappa",
    }
    return table.rename(columns=titles)


def _by_run(table: pd.DataFrame, runs: Sequence[StoredRun]) -> pd.DataFrame:
    return table.rename(index={run.title: f"`{run.name}`" for run in runs}).reset_index()


def _gaps(runs: Sequence[StoredRun]) -> pd.DataFrame:
    leaky = {f"`{run.name}`": run for run in runs if run.record.settings.protocol.is_leaky}
    tables = {name: kneekit.beside_the_paper(run)["accuracy"] for name, run in leaky.items()}
    table = pd.concat(tables, names=["run", "model"])
    table = table[[abs(gap.value) >= TOLERANCE for gap in table["points apart"]]]
    percent = (100 * table[["paper", "ours"]]).map("{:.2f}".format)
    return percent.assign(points=table["points apart"]).reset_index()


def table_named(name: str) -> pd.DataFrame:
    runs = kneekit.reference_runs()
    match name:
        case "headlines":
            return _headlines(headline_runs(runs))
        case "runs":
            return _headlines(runs)
        case "verdicts":
            return _by_run(kneekit.verdicts(runs), runs)
        case "leaks":
            return _by_run(kneekit.flaw_costs(runs), runs)
        case "gaps":
            return _gaps(runs)
    folder = "data/models" if name == "scores" else "benchmarks/results"
    return pd.read_csv(ROOT / folder / f"{name}.csv", dtype=str, keep_default_na=False)


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def filled(page: Path) -> str:
    text = page.read_text(encoding="utf-8")
    return _MARKED.sub(lambda found: f"{found[1]}\n{_markdown(table_named(found[2]))}\n{found[3]}", text)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path), encoding="utf-8")
