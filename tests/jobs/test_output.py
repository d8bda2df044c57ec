from hypothesis import given
from hypothesis import strategies as st

from allready.flows import following
from allready.node.run import control, logs
from allready.node.run.reports import Excerpt
from allready.report.job_output import JobOutput

CRASH = (
    '[rank{0}]: Traceback (most recent call last):\n[rank{0}]:   File "/n{0}/t.py", line 3\n[rank{0}]: KeyError: {1}\n'
)


def shown(*chunks, redraw=None):
    written = []
    output = JobOutput(written.append, redraw)
    for chunk in chunks:
        output.add(*(chunk if isinstance(chunk, tuple) else ("0", chunk)))
    output.close()
    return "\n".join(written).split("\n") if written else []


def test_a_bar_is_a_few_lines_in_a_pipe_and_one_that_moves_in_a_terminal():
    chunks = ["\r", *(f"{step}/150\r" for step in range(150)), "150/150\ndone\n"]
    assert shown(*chunks) == ["[0] 0/150", "[0] 150/150", "[0] done"]
    drawn = []
    assert shown(*chunks, redraw=drawn.append) == ["[0] 150/150", "[0] done"]
    assert len(set(drawn) - {""}) == 150
    assert drawn[-1] == ""


def test_inner_bars_and_a_bar_that_never_ends():
    inner = "".join(f"\n\rcheck {step}/50\x1b[A" for step in range(50))
    assert shown(f"\repoch 1{inner}\n\repoch 2\r", "epoch 3\r") == ["[0] epoch 1", "[0] epoch 2", "[0] epoch 3"]


def test_a_repeated_traceback_is_shown_once_and_noise_not_at_all():
    noise = "[W socket.cpp] [c10d] The hostname of the client socket cannot be retrieved. err=-3\n"
    lines = shown(("a", noise + CRASH.format(0, "x")), ("b", CRASH.format(1, "x")), ("c", CRASH.format(2, "y")))
    assert len(lines) == 7
    assert lines[3] == "[b] KeyError: x (the same traceback as a)"


@given(st.lists(st.text("ab[] ", min_size=1).map(str.strip).filter(bool)), st.sampled_from(["\n", "\r\n"]))
def test_ordinary_lines_all_come_through(lines, end):
    assert shown("".join(line + end for line in lines)) == [f"[0] {line}" for line in lines]


@given(st.lists(st.text("ab", max_size=9)), st.integers(0, 12), st.booleans())
def test_the_last_lines_of_a_log(tmp_path_factory, lines, count, ended):
    text = "\n".join(lines) + "\n" * ended
    (log := tmp_path_factory.getbasetemp() / "log").write_text(text)
    assert text[logs.start_of_last(count, str(log)) :] == "".join(text.splitlines(True)[-count:] if count else [])


def test_a_rank_with_a_backlog_does_not_hold_up_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(control.store, "locate", lambda *_: str(tmp_path))
    (tmp_path / "rank-0.log").write_text("chatter\n" * 600_000)
    (tmp_path / "rank-1.log").write_text("a warning\n")
    news = control.poll("job", "n1", {}, 0, Excerpt())
    assert news.lines == {"rank-1.log": "a warning\n"}
    assert list(news.backlog) == ["rank-0.log"]


@given(st.lists(st.integers(0, 50_000), max_size=8), st.binary(max_size=3))
def test_a_backlog_is_cut_only_at_line_ends_and_loses_nothing(lengths, tail):
    piece = b"".join(b"x" * length + b"\n" for length in lengths) + tail
    slices = list(following._in_slices(piece))
    assert b"".join(slices) == piece
    assert all(own.endswith(b"\n") for own in slices[:-1])
