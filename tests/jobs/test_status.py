import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from abnet import Experiment, SpecError
from abnet.cli.main import main
from abnet.experiment.record import arm_counts, load_experiment
from abnet.jobs.status import status
from abnet.jobs.warehouse import run_job
from abnet.report.status_summary import status_text
from abnet.warehouse.protocol import Warehouse
from tests.job_fixtures import MEASURED, PEOPLE, outcomes_of, overall
from tests.support.formats import load_format

DATES = {"starts": "2026-02-01", "ends": "2026-02-15"}


def assigned(workspace, name, design=(), **keys):
    design = {"cluster": "school", **dict(design)}
    keys = DATES | {"users": {"table": "users"}} | keys
    experiment = Experiment(workspace.spec(name=name, design=design, **keys))
    experiment.assign(as_of="2026-01-31")
    return experiment


def at(experiment, moment=None):
    return {each["name"]: each for each in experiment.status(as_of=moment).experiments}


def test_an_experiment_is_followed_from_its_schedule_to_its_retirement(each_workspace):
    ramp = {"traffic": 0.2, "ramp": [{"starts": "2026-02-08", "traffic": 0.6}], "layer": "feed"}
    life = assigned(each_workspace, "life", ramp, owner="ann", description="Tests it")
    life.pause(as_of="2026-02-03", reason="crash")
    life.resume(as_of="2026-02-04T12:00", reason="fixed")
    life.assign(as_of="2026-02-08")
    life.launch("treatment", as_of="2026-02-20", reason="it won")
    life.stop(as_of="2026-02-25T10:00:00.5")
    keys = "state", "day", "paused_days", "traffic", "reserved", "launched_arm"
    for moment, expected, reason in [
        ("2026-01-31", ("scheduled", None, 0, 0.2, 0.6, None), None),
        ("2026-02-01", ("running", 1, 0, 0.2, 0.6, None), None),
        ("2026-02-04", ("paused", 4, 1, 0.2, 0.6, None), "crash"),
        ("2026-02-14T23:00", ("running", 14, 1.5, 0.6, 0.6, None), "fixed"),
        ("2026-02-15", ("ended", 14, 1.5, 0.6, 0.6, None), "fixed"),
        ("2026-02-21", ("launched", 14, 1.5, 0.6, 0, "treatment"), "it won"),
        (None, ("stopped", 14, 1.5, 0.6, 0, None), None),
    ]:
        found = at(life, moment)["life"]
        assert tuple(found[key] for key in keys) == expected, moment
        assert (found["last_transition"] or {}).get("reason") == reason
    assert at(life, "2026-02-04")["life"]["next_transition"]["reason"] == "fixed"
    assert at(life, "2026-01-30") == {}
    life.retire()
    found = at(life)["life"]
    assert (found["retired"], found["owner"], found["days"]) == (True, "ann", 14)
    counts = run_job(life.spec, lambda store: arm_counts(store, load_experiment(store, "life")))
    assert found["arms"] == counts
    assert "its share is given back" in status_text(life.status())


def test_the_answer_is_the_first_metrics_in_the_latest_analysis(each_workspace):
    metrics = [{"name": "z", "value": "y"}, {"name": "a", "value": "y", "winsorize": 0.6}]
    invites = assigned(each_workspace, "invites", **MEASURED | {"metrics": metrics})
    each_workspace.put("outcomes", outcomes_of(each_workspace.assignments()))
    invites.analyze(as_of="2026-02-05")
    final = overall(invites.analyze().results)
    invites.analyze(as_of="2026-02-03")
    answer = at(invites)["invites"]["answer"]
    (effect,) = answer["effects"]
    assert (answer["metric"], answer["interim"], effect["arm"]) == ("z", False, "treatment")
    for key in ("relative_lift", "relative_ci_low", "ci_high"):
        assert effect[key] == pytest.approx(final[key])
    early = invites.status(as_of="2026-02-06")
    assert early.experiments[0]["answer"]["window"]["end"] == datetime(2026, 2, 5, tzinfo=UTC)
    assert "early look" in status_text(early).splitlines()[2]


def test_a_rise_in_the_goal_does_not_hide_a_breached_guardrail(workspace):
    metrics = [
        {"name": "y"},
        {"name": "crashes", "value": "y", "better": "lower", "guardrail": 0.01},
    ]
    invites = assigned(workspace, "invites", **MEASURED | {"metrics": metrics})
    workspace.put("outcomes", outcomes_of(workspace.assignments()))
    reason = invites.analyze().decision.reasons[0]
    text = status_text(invites.status())
    assert "y: +" in text.splitlines()[2] and "advice: stop" in text.splitlines()[2]
    assert reason in " ".join(text.split())


def test_a_failed_check_leaves_no_claim(workspace):
    workspace.put("old", PEOPLE.assign(arm=["b" if n % 4 else "control" for n in PEOPLE.user_id]))
    keys = {"graph": None, "outcomes": {"table": "users"}, "metrics": [{"name": "before"}]}
    for name, weights in [("sound", {"control": 1, "b": 3}), ("skewed", {"control": 1, "b": 1})]:
        old = Experiment(
            workspace.spec(name=name, assignment={"table": "old", "weights": weights}, **keys)
        )
        old.analyze()
    found, lines = at(old), status_text(old.status()).splitlines()
    assert [len(found[name]["answer"]["effects"]) for name in ("sound", "skewed")] == [1, 0]
    assert found["skewed"]["answer"]["health"][0]["name"] == "sample_ratio"
    assert lines[2].split() == ["skewed", "external", "none:", "a", "health", "check", "failed"]
    assert "before: " in lines[3] and "% to " in lines[3]


def test_live_ones_lead_and_more_experiments_take_no_more_queries(workspace, monkeypatch):
    queries, stream = [], Warehouse.stream
    monkeypatch.setattr(Warehouse, "stream", lambda *given: queries.append(1) or stream(*given))

    def query_count():
        queries.clear()
        holdout.status()
        return len(queries)

    holdout = assigned(workspace, "q1", ends=None)
    assigned(workspace, "first", {"holdout": "q1"}).stop()
    few = query_count()
    assigned(workspace, "second", {"holdout": "q1"}).pause()
    assigned(workspace, "third").launch("treatment")
    assert query_count() == few
    found = at(holdout)
    assert found["q1"]["holdout_for"] == ["first", "second"]
    assert found["first"]["holdout_name"] == "q1"
    lines = status_text(holdout.status()).splitlines()[2:6]
    assert [line.split()[0] for line in lines] == ["second", "q1", "third", "first"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_is_read_and_left_as_it_is(version, tmp_path, warehouse_url):
    old = load_format(version, tmp_path, warehouse_url)
    before = old.read("abnet_runs")
    (found,) = status(old.spec(), report=tmp_path / "status.html").experiments
    assert (found["state"], found["layer"], found["holdout"]) == ("running", "feed", 0.125)
    assert found["answer"]["effects"][0]["relative_lift"] == pytest.approx(0.17, abs=0.01)
    assert old.read("abnet_runs").equals(before)


def test_the_command_takes_a_broken_spec_and_writes_only_what_is_asked(workspace):
    invites = assigned(workspace, "invites")
    spec = workspace.write_spec(desing="${NOT_SET_ANYWHERE}", include="gone.yaml")

    def printed(*options):
        result = CliRunner().invoke(main, ["status", str(spec), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    files = set(workspace.folder.iterdir())
    assert json.loads(printed("--json"))["experiments"][0]["state"] == "ended"
    assert set(workspace.folder.iterdir()) == files
    assert "all.md" in printed("--report", str(workspace.folder / "all.md"))
    assert "| invites " in (workspace.folder / "all.md").read_text("utf-8")
    with pytest.raises(SpecError, match=r"ends in \.html"):
        invites.status(report=spec)
