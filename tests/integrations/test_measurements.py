"""The scripts behind the figures in docs/checks.md and docs/choosing-k.md count rightly."""

from bench import gate, ranking


def test_the_gate_counts_each_planted_mistake_and_reads_its_hint(points):
    tally = gate.measure(gate.Table.whole(points[7:]), 5)
    assert (tally.rows, tally.failed_nights) == (5, 0)
    assert [tally.caught[mistake] for mistake in gate.REPAIRABLE] == [5] * 4
    assert tally.hints == {"first": 20}


def test_a_bad_group_larger_than_k_is_found_only_by_the_range(points):
    task = ranking.planted(points[7:], "flip both signs", 30, seed=0)
    areas = dict(zip(ranking.CHOICES, ranking.measure(task), strict=False))
    assert areas["k = 20"] < 0.9 < areas["k = 10..50"]
