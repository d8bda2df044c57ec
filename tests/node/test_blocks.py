from hypothesis import given
from hypothesis import strategies as st

from allready.node import blocks

LINES = st.lists(st.text(st.sampled_from("ab #\r\x0c\u2028"), max_size=4))


@given(LINES, LINES, LINES)
def test_other_lines_survive_whatever_the_block_holds(before, after, ours):
    assert blocks.split(blocks.join(before, ours, ": a remark") + blocks.join(after, [])) == (before + after, ours)


def test_with_a_marker_missing_no_line_is_taken_for_ours():
    for marker in (blocks.BEGIN, blocks.END):
        assert blocks.split(f"a\n{marker}\nb\n") == (["a", "b"], [])
