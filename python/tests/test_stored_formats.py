"""Files that release 0.1 wrote, which every later one must open. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[2] / "tests/fixtures/format-1"
PLANTED = "planted.cpu.relu.skips_tail"
REASON = "Planted on purpose"


@pytest.fixture(autouse=True)
def _copies(ulp):
    shutil.copytree(STORED, ulp.path, dirs_exist_ok=True)


def answer(ulp, line, status=0):
    ran = ulp(*line.split(), "--json")
    assert ran.status == status, ran.out + ran.err
    return ran.json()


def test_findings_and_cases_keep_their_verdicts(ulp):
    (repro,) = ulp.path.glob("campaign/repros/*")
    repro = repro.relative_to(ulp.path)
    for paths, statuses in {
        f"campaign finding.json {repro}/finding.json": ["still fails"] * 3,
        f"case.json {repro}/case.json {repro}/passing.json": ["passes", "fails", "passes"],
    }.items():
        assert [each["status"] for each in answer(ulp, f"replay {paths}", 1)["results"]] == statuses
    (finding,) = answer(ulp, "replay finding.json", 1)["findings"]
    worst = finding["worst"]
    assert (worst["at"], worst["got"], worst["expected"]) == ([0, 0, 2], -28, -27)


def test_a_case_has_the_same_input_bits(ulp):
    (row,) = answer(ulp, "bench case.json --repetitions 1 --min-time 1x")["rows"]
    assert (row["input_hash"], row["output_hash"]) == ("0dcc0e0964461bc4", "5094c0b66275f010")
    assert row["case"]["operands"] == json.loads((STORED / "case.json").read_text())["operands"]


def test_a_campaign_is_merged_and_held_to_its_known_findings(ulp):
    assert answer(ulp, "merge campaign --out unknown", 1)["cases"] == 48_482
    merged = answer(ulp, "merge campaign --out merged --known known.jsonc")
    assert {each["name"]: each["cases"] for each in merged["targets"]} == {"cpu.sum": 32_402, PLANTED: 16_080}
    (finding,) = merged["findings"]
    assert (finding["symptom"], finding["hits"], finding["known"]) == ("unwritten", 6_754, REASON)
    assert (ulp.path / finding["minimized"]["repro"]).exists()
    assert [each["status"] for each in merged["known"]["entries"]] == ["seen"]
    assert answer(ulp, "replay merged/corpus")["cases"] == 4


def test_a_new_run_joins_a_campaign_and_is_compared_with_it(ulp):
    shutil.copytree(ulp.path / "campaign", ulp.path / "later")
    search = f"fuzz {PLANTED} --runs 50 --seed 2 --dims rows=1:4,cols=1:9 --minimize-share 0"
    answer(ulp, f"{search} --out later --known known.jsonc")
    assert answer(ulp, "merge later --out later", 1)["cases"] == 48_482 + 50
    (change,) = answer(ulp, "compare campaign later/summary-2.json")["findings"]
    assert (change["change"], change["hits_before"]) == ("shared", 6_754)


def test_a_finding_is_minimised_and_accepted(ulp):
    assert answer(ulp, "minimize campaign --no-verify", 1)["findings"][0]["symptom"] == "unwritten"
    accepted = answer(ulp, "accept campaign finding.json --known known.jsonc --reason planted")
    assert [each["entry"] for each in accepted["covered"]] == [1]
    assert accepted["added"] == [{"entry": 2, "path": "finding.json"}]


def test_results_are_compared_with_new_ones(ulp):
    answer(ulp, "bench cpu.sum --shape small --repetitions 1 --min-time 1x --out new-bench.json")
    rows = {row["name"]: row for row in answer(ulp, "compare new-bench.json bench.json")["rows"]}
    assert set(rows) == {"cpu.sum/small/f32", "cpu.matmul/case/f64"}
    row = rows["cpu.sum/small/f32"]
    assert (row["present"], row["inputs_differ"]) == ("both", False)
    assert (row["seconds_after"], row["max_ulp_after"]) == (1.3175e-05, 29.53125)

    answer(ulp, "sweep libm.sqrt --range 1:1.01 --out new-sweep.json")
    (row,) = answer(ulp, "compare sweep.json new-sweep.json")["rows"]
    assert (row["bits"], row["status_before"], row["max_ulp_before"]) == ("same", "ok", 0.4999999850988397)


def test_one_report_shows_them_all(ulp):
    written = answer(ulp, "report campaign finding.json bench.json sweep.json --out page.html")
    assert (written["inputs"], written["defects"], written["hazards"]) == (4, 2, 0)
    page = (ulp.path / "page.html").read_text()
    for fact in ("48,482", "not with cols = 4", "int main", "true value -27", "cpu.sum/small/f32", "83,887"):
        assert fact in page
