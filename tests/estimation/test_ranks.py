import sys

import numpy as np
import pytest
from mpi_launcher import mpiexec

from senone.errors import UsageError
from senone.estimation.ranks import Ranks, joined_ranks


def test_a_lone_process_is_one_rank():
    with joined_ranks() as ranks:
        assert (ranks.size, ranks.is_first) == (1, True)
        assert ranks.share("abc") == "abc"
        assert ranks.gather(5) == [5]
        assert ranks.sum([1, 2]).tolist() == [1, 2]


@pytest.mark.parametrize("count", [0, 2, 100])
def test_shares_cover_the_items_in_order_at_even_cost(count):
    costs = np.random.default_rng(0).integers(0, 50, count)
    shares = [Ranks(rank, 7).share(range(count), costs) for rank in range(7)]
    assert [item for share in shares for item in share] == list(range(count))
    assert max(costs[share.start : share.stop].sum() for share in shares) <= costs.sum() / 7 + 50


def test_refuses_a_launcher_without_mpi(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(UsageError, match=r"4 MPI ranks.*\[mpi\]"), joined_ranks():
        pass


def test_two_ranks_add_and_gather_and_one_failure_ends_both():
    script = """
import numpy as np
from senone.errors import SenoneError
from senone.estimation.ranks import joined_ranks
with joined_ranks() as ranks:
    total = ranks.sum(np.arange(6).reshape(2, 3)[:, :2] * (ranks.rank + 1))
    results = total.tolist(), float(ranks.sum(1)), ranks.gather(ranks.share("abcd"))
    if ranks.is_first:
        print(*results, flush=True)
        ranks.sum(0)
    raise SenoneError("the disk is full.")
"""
    result = mpiexec(2, "-c", script)
    assert result.stdout.startswith("[[0.0, 3.0], [9.0, 12.0]] 2.0 ['ab', 'cd']")
    assert result.returncode != 0
    assert "Error on rank 1 of 2: the disk is full." in result.stderr
    assert "Traceback" not in result.stderr
