"""Rows are checked against the regions that they claim."""

import numpy as np
import psycopg
import pytest

from pglof import LofError
from tests import oracle
from tests.support.tables import load

RNG = np.random.default_rng(0)
CORNERS = {"CA": (45, -80), "US": (33, -118), "DE": (49, 8), "AU": (-35, 145), "BR": (-23, -50)}
PLACES = np.vstack([corner + RNG.uniform(0, 2, (150, 2)) for corner in CORNERS.values()])
COUNTRIES = [country for country in CORNERS for _ in range(150)]
IN_US = (34, -117)


@pytest.fixture
def sites(client):
    """The places, with row 751 a namesake: Ontario in Canada, geocoded to Ontario in California."""
    load(client.connection, "sites", [*PLACES, IN_US], [*COUNTRIES, "CA"])
    client.sql("ALTER TABLE sites RENAME kind TO country")


def failing(client, **arguments):
    client.messages.clear()
    return {row["id"]: row["problem"] for row in client.call("check", source="sites", **arguments)}


def test_a_namesake_fails_and_its_hint_says_where_it_is(added):
    found = added(PLACES, [IN_US, IN_US], [*COUNTRIES, "CA", "US"])
    gap = oracle.distances([IN_US], PLACES[:150], "haversine").min() / 1000
    hint = f"{gap:,.0f} km from the rest of country CA, among US"
    assert found == {0: ("wrong_region", hint, None)}


def test_many_namesakes_of_one_region_fail(added):
    rows = np.add(CORNERS["US"], RNG.uniform(0, 2, (20, 2)))
    assert sorted(added(PLACES, rows, [*COUNTRIES, *["CA"] * 20])) == list(range(20))


def test_an_exclave_and_a_row_just_over_a_border_pass(added):
    islands = np.add((21, -158), RNG.uniform(0, 1, (40, 2)))
    over_the_border = np.add(CORNERS["US"], (0, 2)) + RNG.uniform(0, 2, (150, 2))
    countries = [*COUNTRIES, *["US"] * 40, *["MX"] * 150, "US", "MX"]
    assert not added(
        [*PLACES, *islands, *over_the_border], [(21.5, -157.5), (34, -116.1)], countries
    )


def test_a_region_is_the_evidence_for_a_repair_on_a_world_wide_table(added):
    found = added(PLACES, [(34, 146), (34, 146.5)], [*COUNTRIES, "AU", None])
    assert found[0] == ("misplaced", "flip the sign of latitude: (-34, 146)", [-34, 146])
    assert found[1][::2] == ("outlier", None)


@pytest.mark.parametrize("country", [None, "", " ", "a region of its own"])
def test_a_row_that_claims_no_known_region_passes(added, country):
    assert not added(PLACES, [IN_US], [*COUNTRIES, country])


def test_a_location_whose_rows_claim_ten_regions_is_a_pile(added):
    points = RNG.uniform((29, -96), (30, -95), (1200, 2))
    beats = [f"{int(lat * 4)} {int(lon * 4)}" for lat, lon in points]
    claims = sorted(set(beats))
    rows = [(29.5, -95.5)] * 10 + [(29.51, -95.51)] * 9
    found = added(
        points,
        rows,
        [*beats, *claims[:10], *["118 -382"] * 9],
        arguments=", regions => '{country}'",
    )
    assert sorted(found) == list(range(10))
    # The rows whose own region lies far off are in a wrong region, which comes first.
    assert {problem for problem, _, _ in found.values()} == {"pile", "wrong_region"}
    assert any("claim 10 values of country" in hint for _, hint, _ in found.values())


@pytest.mark.usefixtures("sites")
def test_a_notice_names_the_columns_that_were_found(client):
    assert failing(client) == {751: "wrong_region"}
    assert [message.text for message in client.messages] == [
        "rows are checked against their regions, by country"
    ]
    assert failing(client, regions=[]) == {}
    assert failing(client, regions=["COUNTRY"], ignore=["wrong_region"]) == {}
    assert not client.messages


@pytest.mark.usefixtures("sites")
def test_usual_names_are_found_and_others_must_be_given(client):
    name = "country"
    usual = ["Country Code", "countryCode", "ISO2", "site_state", "País", "zip", "stateProvince"]
    for other in [*usual, "billing_country", "beat"]:
        client.sql(f'ALTER TABLE sites RENAME "{name}" TO "{other}"')
        name = other
        assert bool(failing(client)) == (name in usual), name
    assert failing(client, regions=["beat"]) == {751: "wrong_region"}


@pytest.mark.usefixtures("sites")
@pytest.mark.parametrize("share", [2, 50])
def test_a_column_that_the_data_does_not_bear_out_is_no_region(client, share):
    client.sql("ALTER TABLE sites RENAME country TO state")
    client.sql(f"UPDATE sites SET state = CASE id % {share} WHEN 1 THEN 'closed' ELSE 'open' END")
    assert failing(client) == {}
    assert not client.messages


@pytest.mark.usefixtures("sites")
def test_spellings_of_a_value_are_one_region(client):
    client.sql("UPDATE sites SET country = 'St. Étienne' WHERE country = 'CA'")
    for spelling in ["ST ETIENNE", " st-étienne\t", "St.\u00a0E\u0301tienne"]:
        client.sql("UPDATE sites SET country = %s WHERE id IN (1, 751)", [spelling])
        [row] = client.call("check", source="sites")
        assert row["hint"].endswith("the rest of country St. Étienne, among US")


@pytest.mark.usefixtures("sites")
@pytest.mark.parametrize(
    "conversion",
    [
        "int USING ascii(country)",
        "char(9)",
        "text USING repeat(country, 100000)",
        "uuid USING md5(country)::uuid",
    ],
)
def test_a_region_may_be_of_any_type_and_length(client, conversion):
    client.sql(f"ALTER TABLE sites ALTER country TYPE {conversion}")
    assert failing(client) == {751: "wrong_region"}


@pytest.mark.usefixtures("sites")
def test_a_level_is_its_value_with_those_before_it(client):
    # Every country has a state called north, and row 1 is the wrong one's.
    client.sql("""
        ALTER TABLE sites ADD state text;
        UPDATE sites SET state = 'south' WHERE id < 751;
        INSERT INTO sites
        SELECT id + 1000, lat + 6, lon, country, 'north' FROM sites WHERE id < 751;
        UPDATE sites SET state = 'north' WHERE id = 1""")
    hints = {row["id"]: row["hint"] for row in client.call("check", source="sites")}
    assert "by country, then state" in client.messages[0].text
    assert sorted(hints) == [1, 751]
    assert hints[1].endswith("from the rest of state north, among south")


@pytest.mark.usefixtures("sites")
def test_regions_work_on_a_plane_and_within_partitions(client):
    client.sql("ALTER TABLE sites ADD half int; UPDATE sites SET half = id % 2")
    assert failing(client, metric="euclidean", partition_by=["half"]) == {751: "wrong_region"}


@pytest.mark.usefixtures("sites")
def test_the_order_of_the_rows_changes_nothing(client):
    client.sql("UPDATE sites SET country = 'DE' WHERE id % 9 = 0")
    client.sql("CREATE VIEW shuffled AS SELECT * FROM sites ORDER BY md5(id::text)")
    first, second = (
        sorted(client.call("check", source=source), key=lambda row: row["id"])
        for source in ("sites", "shuffled")
    )
    assert len(first) > 50
    assert first == second


@pytest.mark.usefixtures("sites")
def test_bad_regions_get_a_clear_error(client):
    client.sql("CREATE VIEW bare AS SELECT id, lat, lon FROM sites")
    with pytest.raises(LofError, match="nation"):
        failing(client, regions=["nation"])
    with pytest.raises(LofError, match='"country" in regions does not exist in "bare"'):
        failing(client, regions=["country"], baseline="bare")
    with pytest.raises(LofError, match="past the limit of 8"):
        failing(client, regions=list("abcdefghi"))
    assert failing(client, baseline="bare") == {}


def test_a_column_that_the_caller_may_not_read_is_not_used(db, role):
    load(db, "sites", [*PLACES, IN_US], [*COUNTRIES, "CA"])
    reader = role()
    db.execute("ALTER TABLE sites RENAME kind TO country")
    db.execute(f"GRANT SELECT (id, lat, lon) ON sites TO {reader.info.user}")
    assert reader.execute("SELECT * FROM lof_check('sites')").fetchall() == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute("SELECT * FROM lof_check('sites', regions => '{country}')")


def test_a_tracked_baseline_past_memory_is_sampled_for_its_regions(db):
    db.execute("""
        CREATE TABLE sites AS SELECT id, 40 + 9 * (id % 2) + random() AS lat, random() + 5 AS lon,
               id % 2 AS zip FROM generate_series(1, 100000) AS id;
        ALTER TABLE sites ADD PRIMARY KEY (id);
        CREATE VIEW staging AS SELECT id, lat, lon, 0 AS zip FROM sites WHERE id <= 2;
        SELECT lof_track('sites', 3); SET pglof.max_memory = '32MB'""")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    found = db.execute("SELECT id, problem FROM lof_check('staging', baseline => 'sites_lof')")
    assert found.fetchall() == [(1, "wrong_region")]
    assert "to save memory" in notices[0]
