"""What to do about a cause, with the log's own facts."""

import re

from allready.diagnose.logs.log_scan import Hit
from allready.diagnose.logs.rules import log_rules
from allready.model.causes import Cause, described

_MISSING = re.compile(r"(?:No module named|metadata was found for) '?([\w-]+)|pip install (?:-\S+ )*['\"]?([\w-]+)")
# Modules whose package has another name.
_PACKAGES = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "OpenSSL": "pyOpenSSL",
    "PIL": "pillow",
    "absl": "absl-py",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "clip": "openai-clip",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "git": "GitPython",
    "google": "protobuf",
    "grpc": "grpcio",
    "hydra": "hydra-core",
    "jwt": "PyJWT",
    "open_clip": "open-clip-torch",
    "pkg_resources": "'setuptools<81'",
    "pynvml": "nvidia-ml-py",
    "ruamel": "ruamel.yaml",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "whisper": "openai-whisper",
    "yaml": "PyYAML",
    "zmq": "pyzmq",
}
_HUB_REPOSITORY = re.compile(
    r"huggingface\.co/(?:api/(?:models/)?)?((?:datasets/)?[\w.-]+(?:/[\w.-]+)?)/(?:resolve|revision|tree)/"
)


def fix(cause: Cause, hit: Hit, ours: bool) -> str:
    """`ours` says that allready ran the job."""
    if cause == "package-missing" and (found := _MISSING.search(hit.lines)):
        package = _PACKAGES.get(name := found[1] or found[2], name)
        launch = f"allready launch --with {package}. If the project has or declares it, use --with-project."
        return f"Add it to the job: {launch}" if ours else f"On every node: pip install {package}. Or: {launch}"
    if cause == "offline-download" and (found := _HUB_REPOSITORY.search(hit.lines)):
        by_hand = (
            f"Run `hf download {found[1]}` where there is a network, copy the cache over, and set HF_HUB_OFFLINE=1. "
        )
        return f"{'' if ours else by_hand}To send it from your machine: allready launch --hf {found[1]}"
    own = (ours and hit.rule.launched) or hit.rule.fix
    general = log_rules().launched if ours else log_rules().fixes
    text = (cause == hit.rule.causes[0] and own) or general.get(cause) or described()[cause].fix
    return re.sub(r"{(\w+)}", lambda name: fact(name[1], hit) or log_rules().facts[name[1]].otherwise, text)


def nodes(hit: Hit) -> list[str]:
    """The one that the log names as at fault."""
    return [node] if "{node}" in hit.rule.fix and (node := fact("node", hit)) else []


def fact(name: str, hit: Hit) -> str | None:
    found = next(filter(None, (re.search(pattern, hit.lines) for pattern in log_rules().facts[name].match)), None)
    return found[1].replace('"', "").rstrip(". ") if found else None
