"""torchvision, torchaudio and torchcodec, in the release and the build that go with the job's torch."""

import platform

import pytest

from allready.files.wheels.cache import WheelCache
from allready.model.errors import Refusal
from allready.model.lock import Platform
from allready.stack import catalogue
from tests.wheels.shop import nodes_with

pytestmark = pytest.mark.processes
NGC = nodes_with(torch="2.8.0a0+5228986c39.nv25.6", torchvision="0.22.0a0+95f10a4e")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's older wheels for Arm have no CUDA")


@pytest.mark.parametrize(
    ("torch", "pins"),
    [
        ("2.8.0", ["torchaudio==2.8.0", "torchcodec==0.7.0", "torchvision==0.23.0"]),
        ("2.9.0", ["torchaudio==2.9.0", "torchcodec==0.9.1", "torchvision==0.24.0"]),
        ("2.10.0", ["torchaudio==2.10.0", "torchcodec==0.10.0", "torchvision==0.25.0"]),
        ("2.14.1", ["torchaudio==2.11.1", "torchcodec==1.0.0", "torchvision==0.29.1"]),
    ],
)
def test_the_newest_release_for_the_nodes_torch_is_taken(shop, torch, pins):
    assert shop.pins(nodes_with(torch=torch), "torchaudio", "torchcodec", "torchvision") == pins


@pytest.mark.parametrize("way", [None, "cluster", "own"])
def test_a_pin_that_fits_is_kept(shop, way):
    shop.wheel("speech-1.0", "torchcodec<0.7")
    pins = shop.pins(nodes_with(torch="2.8.0"), "torch==2.8.0", "torchaudio==2.8.0", "speech", torch=way)
    assert pins == ["speech==1.0", "torchaudio==2.8.0", "torchcodec==0.6.0"]


@pytest.mark.parametrize("before", ["torchcodec @ ", ""])
def test_a_wheel_named_by_its_url_is_kept(shop, before):
    mine = shop.wheel("torchcodec-0.8.0.dev1", index="mine")
    pins = shop.pins(nodes_with(torch="2.8.0"), f"{before}{mine.as_uri()}", torch="cluster")
    assert pins == ["torchcodec==0.8.0.dev1"]


def test_a_pin_that_does_not_fit_is_a_wish_for_another_torch(shop):
    base = nodes_with(torch="2.10.0")
    with pytest.raises(Refusal, match=r"another torch.*goes with torchcodec==0\.10\.0"):
        shop.pins(base, "torchcodec==0.7.0")
    assert shop.pins(base, "torchcodec==0.7.0", torch="cluster") == ["torchcodec==0.10.0"]
    assert shop.pins(base, "torchcodec==0.7.0", torch="own") == ["torch==2.8.0", "torchcodec==0.7.0"]


def test_a_jobs_own_torch_gets_its_own_companions(shop):
    base = nodes_with(torch="2.14.1")
    pins = shop.pins(base, "torch==2.8.0", "torchaudio", "torchcodec", torch="own")
    assert pins == ["torch==2.8.0", "torchaudio==2.8.0", "torchcodec==0.7.0"]
    with pytest.raises(Refusal, match=r"No set of versions fits.*torchcodec"):
        shop.pins(base, "torch==2.8.0", "torchcodec==1.0.0", torch="own")


def test_so_it_does_where_the_driver_calls_for_another_build(shop):
    shop.driver = "570.86.10"
    shop.wheel("torch-2.11.0+cu128", index="cu128")
    shop.wheel("torchaudio-2.11.0+cu128", index="cu128")
    shop.wheel("torchvision-0.26.0+cu128", "torch==2.11.0", index="cu128")
    shop.wheel("torchvision-0.26.0", "torch==2.11.0")
    pins = shop.pins(nodes_with(torch="2.8.0"), "torch==2.11.0", "torchaudio", "torchvision", torch="own")
    assert pins == ["torch==2.11.0+cu128", "torchaudio==2.11.0+cu128", "torchvision==0.26.0+cu128"]


def test_a_newer_release_for_another_cuda_is_passed_over(shop):
    for stem in ("torch-2.11.0+cu128", "torchaudio-2.11.0+cu128"):
        shop.wheel(stem, index="cu128")
    pins = shop.pins(nodes_with(torch="2.11.0+cu128"), "torchaudio", "torchcodec")
    assert pins == ["torchaudio==2.11.0+cu128", "torchcodec==0.11.1"]


@on_x86
def test_where_no_build_would_load_the_job_is_refused(shop):
    base = nodes_with(torch="2.8.0+cu126")
    assert shop.pins(base, "torchvision") == ["torchvision==0.23.0"]  # it minds only CUDA's major version
    with pytest.raises(Refusal, match=r"no torchaudio for the nodes' torch 2\.8\.0\+cu126") as refusal:
        shop.pins(base, "torchaudio")
    assert "--torch own" in refusal.value.findings[0].fix


def test_a_wrong_release_on_the_nodes_is_covered(shop):
    assert shop.pins(nodes_with(torch="2.8.0", torchaudio="2.11.0"), "torchaudio") == ["torchaudio==2.8.0"]


def test_the_clusters_own_packages_fit_its_torch_too(shop):
    shop.wheel("numpy-2.0")
    shop.wheel("nvidia_cublas-1.0")
    (build,) = catalogue.requested("2.8.0", "cu128")
    cache = WheelCache(shop.url(), ("torchaudio", "torchcodec", "nvidia-cublas"), print, dry=True)
    pins = cache.lock(build, Platform("3.11", "x86_64", "2.36"), []).pins
    assert pins[-3:] == ["torch==2.8.0", "torchaudio==2.8.0", "torchcodec==0.7.0"]


@pytest.mark.parametrize("way", [None, "cluster", "own"])
def test_an_images_own_torchvision_serves_what_needs_one(shop, way):
    assert shop.pins(NGC, "timm", torch=way) == ["timm==1.0"]


def test_a_wish_for_another_torchvision_than_the_images(shop):
    with pytest.raises(Refusal, match="another torch"):
        shop.pins(NGC, "torchvision==0.25.0")
    assert shop.pins(NGC, "torchvision==0.25.0", torch="cluster") == []
    assert shop.pins(NGC, "torchvision==0.25.0", torch="own") == ["torch==2.10.0", "torchvision==0.25.0"]


def test_a_companion_that_the_image_lacks_needs_a_torch_of_the_jobs_own(shop):
    with pytest.raises(Refusal, match="no torchaudio for the nodes' torch"):
        shop.pins(NGC, "torchaudio")
    assert shop.pins(NGC, "torchaudio", torch="own") == ["torch==2.14.1", "torchaudio==2.11.1"]
