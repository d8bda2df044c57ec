import configparser
from dataclasses import fields

import pytest
import yaml
from ansible.vars.reserved import is_reserved_name

from allready.ansible import config
from allready.config import request, schema, settings
from allready.config.request import Request
from allready.config.schema import BadVariable
from allready.diagnose import gpu_rules
from allready.model import state
from allready.model.errors import Refusal
from tests.commands import ROOT
from tests.made_up import cluster, gpus, survey


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"allready_troch": "2.13.0"}, "Did you mean allready_torch?"),
        ({"ALLREADY_TORCH": "2.13.0"}, "Did you mean allready_torch?"),
        ({"allready_torch": 2.10}, "in quotes"),
        ({"allready_torch": "latest"}, "Give a version"),
        ({"allready_network": "10.0.0.1"}, "Give a subnet"),
        ({"allready_env": "venv"}, "absolute path"),
        ({"allready_packages": ["--index-url=x"]}, "not a package name"),
        ({"allready_packages": ["tqdm\n--no-index"]}, "not a package name"),
        ({"allready_firewall": True}, "auto, deny, off"),
    ],
)
def test_a_bad_setting_is_refused_with_the_fix(variables, said):
    with pytest.raises(BadVariable) as refusal:
        settings.parse(variables)
    assert said in refusal.value.fix


@pytest.mark.parametrize(
    "given", [["tqdm", "numpy<3,>=1"], "tqdm, numpy>=1,<3", "numpy>=1,<3 tqdm", '["tqdm", "numpy>=1,<3"]']
)
def test_packages_read_alike_however_they_are_written(given):
    assert settings.parse({"allready_packages": given}).packages == ("numpy<3,>=1", "tqdm")


def test_yaml_off_and_command_line_text_are_understood():
    parsed = settings.parse(
        {"allready_firewall": False, "allready_driver": 580, "allready_hosts": "no", "allready_link_speed": "1000"}
    )
    assert parsed.firewall == "off"
    assert parsed.driver == "580"
    assert parsed.hosts is False
    assert parsed.link_speed == 1000


def test_only_per_node_settings_may_differ():
    assert settings.parse_cluster({"a": {"allready_interface": "x"}, "b": {}})["a"].interface == "x"
    with pytest.raises(BadVariable, match="on a but None on b"):
        settings.parse_cluster({"a": {"allready_torch": "2.8.0"}, "b": {}})


def test_nodes_counts_within_the_limit_in_inventory_order():
    assert request.select(Request(nodes=2), ["d", "c", "b", "a"], ["a", "b", "c", "localhost"]) == ["c", "b"]
    assert request.select(Request(node_names=("a", "c")), ["c", "b", "a"], ["a", "b", "c"]) == ["a", "c"]


@pytest.mark.parametrize(("given", "size"), [("64M", 2**26), ("1g", 2**30), (4096, 4096), ("8 KiB", 8192)])
def test_sizes(given, size):
    assert schema.load(Request, {"max_bytes": given}).max_bytes == size


def test_the_highest_intact_generation_wins():
    first = state.State().followed_by({"a": state.Peer("10.0.0.1", ["a"])}, None, ["m"])
    second = first.followed_by({"a": state.Peer("10.0.0.2", ["a"])}, None, ["m"])
    edited = second.as_text().replace('"generation": 2', '"generation": 9').replace("0.0.2", "0.0.9")
    texts = {"a": first.as_text(), "b": second.as_text(), "c": edited, "d": "{", "e": "", "f": "[1]"}
    assert state.memories(texts)[0].state == second
    assert second.followed_by(second.peers, None, ["m"]).generation == 2


def test_state_from_a_newer_allready_is_not_overwritten(monkeypatch):
    monkeypatch.setattr(state, "FORMAT", 2)
    text = state.State().as_text()
    monkeypatch.undo()
    with pytest.raises(Refusal, match="newer allready"):
        state.memories({"a": text})


def test_the_cli_and_ansible_cfg_agree():
    own = configparser.ConfigParser(interpolation=None)
    own.read(ROOT / "ansible.cfg")
    assert {key: own.get(*key[:2]) for key in config.DEFAULTS} == config.DEFAULTS


@pytest.mark.parametrize(
    ("typed", "left"),
    [
        *[(name, ["2684"]) for name in ("[0x1b06]", "0x1b06", "[1B06]", "'[0x1b06]'", "10de:1b06", "'0x1B0610DE'")],
        *[(name, ["1b06"]) for name in ("[2684]", "2684", "[0x2684]", "[01:00.0]", "0000:01:00.0", "'01:00'")],
        ("'00000000:01:00.0'", ["1b06"]),
        ("1b06, 2684", []),
    ],
)
def test_a_card_is_left_out_however_yaml_reads_its_name(typed, left):
    names = settings.parse(yaml.safe_load(f"allready_ignore_gpus: {typed}")).ignore_gpus
    whole = cluster(survey("n1", gpus=gpus("1b06", "2684")), survey("n2"), ignore_gpus=names)
    assert [device.device for device in whole.devices("n1")] == left
    assert gpu_rules.unmatched_names(whole) == []


@pytest.mark.parametrize("typed", ["[0]", "GTX1080", "1b07", "'09:00.0'"])
def test_a_name_that_fits_no_card_is_reported_with_those_that_would(typed):
    names = settings.parse(yaml.safe_load(f"allready_ignore_gpus: {typed}")).ignore_gpus
    (finding,) = gpu_rules.unmatched_names(cluster(survey("n1", gpus=gpus("1b06")), ignore_gpus=names))
    assert finding.cause == "setting-unused"
    assert "1b06 at 0000:00:00.0" in finding.fix


def test_no_playbook_variable_has_a_name_that_ansible_warns_of():
    assert [spec.name for spec in fields(Request) if is_reserved_name(spec.name)] == []
