"""Which of a job's variables change what a build makes. Others, such as a run's name, must not cost a new build."""

import re

# As in DS_BUILD_OPS, FLASH_ATTENTION_FORCE_BUILD, MMCV_WITH_OPS, APEX_CUDA_EXT, FORCE_CUDA and VLLM_USE_PRECOMPILED.
_SWITCH = re.compile(r"(^|_)(BUILD|WITH|PRECOMPILED|FORCE_(CPU|CXX11))(_|$)|_(CUDA|EXT|EXTENSIONS?)$")
_TOOLCHAIN = re.compile(
    r"CC|CXX|FC|CUDA(CXX|HOSTCXX|ARCHS)|(C|CPP|CXX|LD|CUDA|RUST)FLAGS|CPATH|LIBRARY_PATH|CUDA_(HOME|PATH)"
    r"|(CMAKE|NVCC|TORCH_NVCC)_\w+|\w+_(ARCHS|ARCH_LIST|ARCHITECTURES)"
)
_PACE = ("NVCC_THREADS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS")


def shaping(variables: dict[str, str]) -> list[tuple[str, str]]:
    return sorted((name, value) for name, value in variables.items() if _is_a_switch(name) or _is_for_tools(name))


def has_a_switch(variables: dict[str, str]) -> bool:
    """One may make a package compile that would otherwise be pure Python."""
    return any(map(_is_a_switch, variables))


def _is_a_switch(name: str) -> bool:
    return name not in _PACE and bool(_SWITCH.search(name))


def _is_for_tools(name: str) -> bool:
    return name not in _PACE and bool(_TOOLCHAIN.fullmatch(name))
