import pytest

from allready.config.request import Request
from allready.model.errors import InputError
from allready.transfer import project


def tree(root, **files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_nested_ignore_files_and_environments(tmp_path):
    files = {
        ".gitignore": "\ufeff*.pt\r\n/runs\r\n",
        "a/.gitignore": "!keep.pt\n",
        "a/keep.pt": "",
        "b.pt": "",
        "runs/x": "",
        "a/runs/y": "",
        "env/pyvenv.cfg": "",
        ".git/HEAD": "",
    }
    sent = [str(path.relative_to(tmp_path)) for path in project.files(tree(tmp_path, **files))]
    assert sent == [".gitignore", "a/.gitignore", "a/keep.pt", "a/runs/y"]


def test_a_project_past_the_limit_is_refused_and_the_culprit_named(tmp_path):
    with open(tmp_path / "weights.bin", "wb") as file:
        file.truncate(project.MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"such as weights\.bin"):
        project.files(tmp_path)


def test_the_job_starts_where_the_user_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, **{".git/HEAD": "", "src/train.py": "", "configs/a.yml": ""}) / "configs")
    found = project.locate(Request(script="../src/train.py", script_args=("a.yml",)))
    assert (found.root, found.workdir, found.command) == (tmp_path, "work/configs", ("./../src/train.py", "a.yml"))
