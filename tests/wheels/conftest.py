import os

import pytest

from allready.files.wheels import sources, tools
from tests.wheels.shop import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """With torch and its companions, which declare what the published releases do."""
    shop = Shop(tmp_path)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", shop.url("pypi"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(shop.project)
    for torch, vision in (("2.8.0", "0.23.0"), ("2.9.0", "0.24.0"), ("2.9.1", "0.24.1"), ("2.10.0", "0.25.0")):
        shop.wheel(f"torch-{torch}")
        shop.wheel(f"torchvision-{vision}", f"torch=={torch}")
        shop.wheel(f"torchaudio-{torch}", f"torch=={torch}")
    for stem in ("torch-2.11.0", "torch-2.14.1", "torchaudio-2.11.0"):
        shop.wheel(stem)
    for release in ("0.6.0", "0.7.0", "0.9.1", "0.10.0", "0.11.1", "1.0.0"):
        shop.wheel(f"torchcodec-{release}")
    shop.wheel("torchaudio-2.11.1", "torch>=2.11")
    shop.wheel("torchvision-0.2.2", "torch")
    shop.wheel("torchvision-0.29.1", "torch>=2.14.0")
    shop.wheel("timm-1.0", "torch", "torchvision")
    caches = (sources.settings, tools._torch_constraint)
    [cache.cache_clear() for cache in caches]
    yield shop
    [cache.cache_clear() for cache in caches]
