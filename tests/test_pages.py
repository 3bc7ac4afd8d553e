"""The pages in a real browser: on a phone, on paper and in the dark."""

import io
import re
import shutil

import pypdf
import pytest
from playwright.sync_api import sync_playwright

import kneekit
from kneekit.cli import main
from tests.helpers import ROOT, THREE, store_predictions

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.skipif(not BROWSER, reason="no Chromium is installed"),
    pytest.mark.xdist_group("pages"),
]
PAGES = ["replication", "run", "folds", "evaluation", "grades"]
A4_LESS_MARGINS = 680  # pixels
# Whatever reaches beyond the page, or holds more than it shows.
CUT_OFF = """() => [...document.body.querySelectorAll('*')].filter(part => !part.ownerSVGElement && (
    part.getBoundingClientRect().right > innerWidth + 1 || (part.clientWidth && part.scrollWidth > part.clientWidth + 1)
)).map(part => part.outerHTML.slice(0, 150))"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, open_small, knees):
    folder = tmp_path_factory.mktemp("pages")
    runs = [
        open_small(folder / f"{'long_name' * 8}{k}{seed}", fold=f"{k}/2", seed=seed)
        for k in (1, 2)
        for seed in (0, 1)
    ]
    for run in runs:
        store_predictions(run, THREE[0], 2, seed=0)
    assert main(["report", "--out", str(folder / "replication.html")]) == 0
    kneekit.write_report("oai-paper-published", folder / "run.html")
    kneekit.write_report([*runs, "oai-quick-clean", "oai-tuned-clean"], folder / "folds.html")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("KNEEKIT_DATA", raising=False)
        kneekit.evaluate(dataset=knees, out=folder)
    (folder / "report.html").rename(folder / "evaluation.html")
    kneekit.grade([*kneekit.sample_films(), *sorted(knees.glob("*/*"))[::7]], html=folder / "grades.html")
    return folder


@pytest.fixture(scope="module")
def show(folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()

        def show(name, width=390, media="screen", color_scheme="light"):
            page.set_viewport_size({"width": width, "height": 844})
            page.emulate_media(media=media, color_scheme=color_scheme)
            page.goto((folder / f"{name}.html").as_uri())
            return page

        yield show


@pytest.mark.parametrize("name", PAGES)
def test_nothing_is_cut_off_on_a_phone_a_tablet_or_a4(show, name):
    for width, media in (390, "screen"), (810, "screen"), (A4_LESS_MARGINS, "print"):
        assert show(name, width, media).evaluate(CUT_OFF)[-3:] == [], (width, media)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_answers_on_its_first_screen_in_plain_words_and_has_a_dark_style(show, name):
    page = show(name, color_scheme="dark")
    first = page.locator(".answer, td.figure").first
    assert re.search(r"\d", first.inner_text())
    assert first.bounding_box()["y"] < 500
    assert (
        max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))))
        < 50
    )
    headings = " ".join(page.locator("th").all_text_contents())
    assert not re.search(r"qwk|\bmae\b|_avg|auc|train_seconds|\bnan\b", headings)


def test_the_replication_opens_with_the_claim_and_shows_the_readmes_rows(show):
    page, readme = show("replication", 1200), (ROOT / "README.md").read_text(encoding="utf-8")
    assert re.match(
        r"On digital the paper claims 90\.61%.* 87\.6% with its leaks and 76\.6% without",
        page.inner_text(".answer"),
    )
    rows = [
        row.locator("th, td").all_text_contents()
        for row in page.locator("table").first.locator("tbody tr").all()
    ]
    assert len(rows) == readme.count("\n| `")
    assert all(f"| {' | '.join(row[:6])} |" in readme.replace("`", "") for row in rows)


def test_a_runs_page_is_about_that_run_alone(show):
    text = show("run").inner_text("body")
    assert text.startswith("oai-paper-published")
    assert not re.search(r"digital-|tuned", text)


def test_no_grade_prints_apart_from_its_picture(show):
    page = show("grades", media="print")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    assert len(sheets) > 3
    for sheet in sheets:
        text = sheet.extract_text()
        assert len(sheet.images) == text.count("Chances of") + text.count(".jpg")
