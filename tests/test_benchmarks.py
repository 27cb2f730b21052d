import pytest

from benchmarks.speed import count_same


@pytest.mark.parametrize(
    ("output", "ending", "is_same"),
    [
        ("1 2 2 2 2", "length", True),
        ("1 2 2", "loop", True),
        ("1 2 2", "eos", False),
        ("1 3 3", "loop", False),
        ("", "loop", False),
    ],
)
def test_an_output_is_the_peers_or_its_beginning_where_it_looped(output, ending, is_same):
    assert count_same(["1 2 2 2 2"], [output], [ending]) == is_same
