import re

import pytest

from tests.watch.scenes import EXPECTED, SCRIPT, scene

pytestmark = pytest.mark.lab
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "counts", "faults"),
    [
        ("ddp", (1, 1, 1), ["loader", "slow"]),
        pytest.param("ddp", (1, 1, 1), ["absent", "firewall", "branch"], marks=SLOW),
        pytest.param("ddp", (3, 3, 2), list(EXPECTED), marks=SLOW),
        pytest.param("fsdp", (1, 1, 1), list(EXPECTED), marks=SLOW),
        pytest.param("fsdp", (3, 3, 2), list(EXPECTED), marks=SLOW),
    ],
)
@pytest.mark.alone
def test_each_fault_is_named_unasked_with_its_node(cluster, kind, counts, faults):
    with scene(cluster, kind, counts) as job:
        for name in faults:
            cause, detail = EXPECTED[name]
            with job.fault(name) as (said, _):
                assert said.startswith(f"{cause} on n2\n"), said
                assert re.search(detail, said), said
                if name == "loader":
                    see_it_from_elsewhere(cluster, job)
    assert cluster.leftovers() == ""


def see_it_from_elsewhere(cluster, job):
    inspected = cluster.allready("inspect", job.job).succeeded()
    assert inspected.findings == [("rank-stuck", ["n2"])]
    states = {row["rank"]: row["state"] for row in inspected.json["ranks"]}
    assert states.pop(job.rank) == "sleeping"
    assert set(states.values()) == {"waiting"}
    assert re.search(r"^0\S*2\S* +n1,\S*n3 +waiting +\d+ all_", inspected.err, re.MULTILINE), inspected.err
    assert cluster.allready("jobs").json["jobs"][-1]["warnings"] == ["rank-stuck"]
    assert [own["warnings"] for own in cluster.allready("status").json["jobs"]] == [["rank-stuck"]]


@pytest.mark.parametrize("limit", [("--stall-timeout", "5"), pytest.param(("--env", "TIMEOUT=12"), marks=SLOW)])
def test_a_job_that_ends_while_stuck_is_judged_by_what_was_last_seen(cluster, limit):
    cluster.on("n2", "echo loader 1 > /tmp/fault")
    try:
        result = cluster.allready("launch", "--nodes", "2", "--no-check", *limit, SCRIPT, "ddp", "99")
    finally:
        cluster.on("n2", "rm /tmp/fault")
    assert result.errors == [("rank-stuck", ["n2"])], result.text
    assert "deprecated" not in result.err
    assert "__getitem__" in result.json["findings"][0]["evidence"]


@SLOW
def test_a_long_checkpoint_is_told_once_and_the_job_finishes(cluster):
    result = cluster.allready("launch", "--nodes", "3", "--env", "CHECKPOINT=60", SCRIPT, "ddp", "160").succeeded()
    assert result.findings == []
    assert result.err.count("warning: rank-stuck on n1") == 1
    assert result.err.count("moves again") == 1
