"""The report's arithmetic, on made-up samples."""

from xml.etree import ElementTree

from tests.bench import chart, report
from tests.bench.results import Results
from tests.support import ROOT


def results(workload, figure, flags=None, **relays):
    samples = [
        {"workload": workload, "subject": relay, "figures": {figure: value, **(flags or {})}}
        for relay, values in relays.items()
        for value in values
    ]
    return Results("a day", "a machine", {}, ["a command"], samples)


def test_a_cost_is_compared_with_the_cheaper_peer_by_medians():
    found = results("busy", "cpu_us", runwire=[30, 90, 36], fastapi=[100], node=[60], aiohttp=[40])
    text = report.markdown(found, "chart.svg")
    assert "| 36 (30 to 90) | 100 | 60 | 40 |" in text
    assert "Runwire to Node | 0.60 | target | at most 0.5 | **short**" in text
    assert "Runwire to aiohttp | 0.90 | target | at most 1 | met" in text


def test_a_capacity_that_the_generator_limited_is_shown_as_a_floor():
    found = results("capacity", "streams", {"at_least": True}, runwire=[900])
    found.samples += results("capacity", "streams", fastapi=[300], node=[200]).samples
    assert "FastAPI | at least 3.00 | target | at least 2 | met" in report.markdown(found, "")
    assert "at least 900" in ElementTree.fromstring(chart.svg(found)).itertext()


def test_no_target_is_met_against_a_peer_that_the_generator_limited():
    found = results("capacity", "streams", runwire=[900], fastapi=[300])
    found.samples += results("capacity", "streams", {"at_least": True}, node=[200]).samples
    assert "| 3.00 | target | at least 2 | unknown" in report.markdown(found, "")


def test_a_replay_that_the_generator_limited_is_shown_as_a_ceiling():
    found = results("replay", "replay_ms", {"generator_bound": True}, runwire=[3])
    assert "| at most 3 |" in report.markdown(found, "")


def test_a_step_that_other_programs_disturbed_is_named():
    text = report.markdown(results("busy", "others_pct", runwire=[2], node=[1, 43]), "")
    assert "| busy | node | 43% |" in text
    assert "| busy | runwire |" not in text


def test_no_target_is_met_while_one_of_its_peers_has_no_figure():
    text = report.markdown(results("busy", "cpu_us", runwire=[1], fastapi=[100]), "")
    assert "| met" not in text


def test_publishing_replaces_the_results_and_keeps_the_rest_of_the_page(tmp_path):
    page, before = tmp_path / "page.md", (ROOT / "docs/performance.md").read_text()
    page.write_text(before)
    report.publish("earlier figures", page)
    report.publish("later figures", page)
    head, tail = before.partition("<!-- results -->")[0], before.partition("<!-- /results -->")[2]
    assert page.read_text() == f"{head}<!-- results -->\nlater figures\n<!-- /results -->{tail}"
