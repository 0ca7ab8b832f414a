import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from t2sfast.kernels.tile_schedule import schedule_long_tiles, schedule_short_tiles


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), max_size=30))
def test_every_token_is_in_exactly_one_tile(lengths: list[int]) -> None:
    cu_seqlens = np.cumsum([0, *lengths])
    short_tiles, long_tiles = schedule_short_tiles(cu_seqlens, 16), schedule_long_tiles(cu_seqlens, 16, 8)
    tokens = [
        token for start, token_count in (*short_tiles, *long_tiles) for token in range(start, start + token_count)
    ]
    assert sorted(tokens) == list(range(cu_seqlens[-1]))
    for start, token_count in short_tiles:
        assert 0 < token_count <= 16
        assert {start, start + token_count} <= set(cu_seqlens)
    for start, token_count in long_tiles:
        assert 0 < token_count <= 8
        assert not set(range(start + 1, start + token_count)) & set(cu_seqlens)


def test_short_sequences_share_tiles() -> None:
    assert schedule_short_tiles(np.cumsum([0, 5, 5, 6, 3, 20, 2]), 16).tolist() == [[0, 16], [16, 3], [39, 2]]
