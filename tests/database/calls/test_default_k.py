"""With k left out, each group gets a k that suits its size."""

import numpy as np
import pytest

from pglof import LofError
from tests import oracle
from tests.support.tables import assert_stored_right, by_id, load

SIZES = {"four": 4, "five": 5, "twelve": 12, "forty": 40, "many": 60}
LABELS = [label for label, size in SIZES.items() for _ in range(size)]
POINTS = np.random.default_rng(0).uniform([47, 10], [49, 12], (len(LABELS), 2))
GROUPED = {"metric": "haversine", "partition_by": ["kind"]}


def neighbor_counts(client, source):
    """Nothing ties here, so each row has k neighbours."""
    ids = [row["id"] for row in client.call("neighbors", source=source, **GROUPED)]
    return dict(zip(LABELS, np.bincount(ids, minlength=len(LABELS) + 1)[1:], strict=True))


def test_k_is_under_half_of_each_groups_locations(client):
    load(client.connection, "sites", POINTS, LABELS)
    expected = {"four": 0, "five": 2, "twelve": 5, "forty": 19, "many": 20}
    assert neighbor_counts(client, "sites") == expected
    scores = by_id(client.call("scores", source="sites", **GROUPED))
    oracle.assert_agree(scores, oracle.lof(POINTS, metric="haversine", partition_by=LABELS))


def test_a_k_that_is_given_is_never_lowered(client):
    load(client.connection, "sites", POINTS, LABELS)
    scores = by_id(client.call("scores", source="sites", k=20, **GROUPED))
    assert [lof is not None for lof in scores.lof] == [SIZES[label] > 20 for label in LABELS]


def test_a_k_over_half_gets_a_notice_and_no_hint_suggests_one(client):
    load(client.connection, "sites", POINTS[:12])
    client.call("scores", source="sites")
    client.call("scores", source="sites", k=6)
    assert not client.messages
    client.call("scores", source="sites", k=7)
    assert "over half of the 12 locations" in client.messages[0].text
    with pytest.raises(LofError, match="Leave k out, or pass a k of 5 or less"):
        client.call("scores", source="sites", k=12)
    client.sql("DELETE FROM sites WHERE id > 4")
    with pytest.raises(LofError, match="needs 5 distinct locations"):
        client.call("scores", source="sites")


def test_a_tracked_group_changes_its_k_as_it_grows_and_shrinks(client):
    load(client.connection, "sites", POINTS, LABELS)
    client.call("track", source="sites", **GROUPED)
    for change in (
        "INSERT INTO sites VALUES (1001, 48, 11, 'four'), (1002, 48, 11, 'forty')",
        "DELETE FROM sites WHERE id IN (5, 10, 11)",
        "UPDATE sites SET kind = 'twelve' WHERE id BETWEEN 70 AND 72",
    ):
        client.sql(change)
        client.call("refresh", source="sites")
        assert_stored_right(client.connection, "sites_lof", "sites", GROUPED)
