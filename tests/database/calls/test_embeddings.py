"""Vectors through SQL: their types, cosine beside pgvector, and new vectors."""

import numpy as np
import psycopg
import pytest
import sqlalchemy as sa

import pglof
from pglof.sqlalchemy import lof_predict
from tests import oracle
from tests.support.servers import PG_VERSION
from tests.support.smoke import value
from tests.support.tables import assert_equals_fresh, by_id

pytestmark = pytest.mark.postgis
# Sixteenths are exact in every type, halfvec included.
VECTORS = np.random.default_rng(0).integers(-99, 99, (120, 40)) / 16
# The pgvector that conda-forge has for PostgreSQL 15 is older than halfvec.
TYPES = ["vector", "halfvec"] if PG_VERSION > 15 else ["vector"]


def load_docs(connection, type_="vector(40)", vectors=VECTORS):
    connection.execute(
        f"CREATE TABLE docs AS SELECT id::int, v::float8[]::{type_} AS embedding "
        "FROM unnest(%s::text[]) WITH ORDINALITY AS u(v, id)",
        [["{" + ",".join(map(repr, row)) + "}" for row in vectors.tolist()]],
    )
    connection.execute("ALTER TABLE docs ADD PRIMARY KEY (id)")


@pytest.mark.parametrize(
    "type_", [*TYPES, *(f"{name}(40)" for name in TYPES), "real[]", "float8[]", "numeric[]"]
)
def test_every_type_of_vector_scores_alike(client, type_):
    load_docs(client.connection, type_)
    client.sql("UPDATE docs SET embedding = NULL WHERE id = 1")
    vectors = VECTORS.copy()
    vectors[0] = np.nan
    if type_.endswith("[]"):
        client.sql("UPDATE docs SET embedding[3] = NULL WHERE id IN (2, 3)")
        client.sql("UPDATE docs SET embedding[3] = %s WHERE id = 3", [VECTORS[2, 2]])
        client.sql("UPDATE docs SET embedding = '{}' WHERE id = 4")
        vectors[[1, 3]] = np.nan
    found = by_id(client.call("scores", source="docs", k=5, metric="cosine", method="knn"))
    oracle.assert_agree(found, oracle.lof(vectors, 5, "cosine", method="knn"))
    if "(" not in type_:
        client.sql(f"UPDATE docs SET embedding = ARRAY[1, 2]::{type_} WHERE id = 50")
        with pytest.raises(pglof.LofError, match="not all flat and 40 long"):
            client.call("scores", source="docs")


@pytest.mark.parametrize("dimensions", [2, 3, 40])
def test_cosine_distances_equal_pgvectors_computed_and_stored(db, dimensions):
    load_docs(db, "vector", np.random.default_rng(1).normal(size=(120, dimensions)))
    db.execute("SELECT lof_track('docs', 5, metric => 'cosine')")
    query = (
        "SELECT n.id, rank, distance, a.embedding <=> b.embedding FROM {} AS n "
        "JOIN docs AS a USING (id) JOIN docs AS b ON b.id = n.neighbor_id ORDER BY 1, 2"
    )
    computed = db.execute(query.format("lof_neighbors('docs_lof')")).fetchall()
    assert db.execute(query.format("docs_lof_neighbors")).fetchall() == computed
    assert len(computed) == 600
    np.testing.assert_allclose(*np.array(computed)[:, 2:].T, atol=5e-7)


@pytest.mark.parametrize("method", ["lof", "knn"])
def test_a_tracked_view_of_vectors_follows_changes(client, method):
    load_docs(client.connection)
    client.call("track", source="docs", k=5, metric="cosine", method=method)
    client.sql("INSERT INTO docs SELECT -id, embedding + embedding FROM docs WHERE id < 4")
    client.sql("UPDATE docs SET embedding = embedding * embedding WHERE id IN (9, 10)")
    client.call("refresh")
    assert_equals_fresh(client, "docs_lof")
    scores = client.sql("SELECT lof FROM docs_lof WHERE abs(id) = 1").fetchall()
    assert scores[0] == scores[1]


def test_lof_predict_takes_a_vector_with_no_cast(db):
    load_docs(db)
    db.execute("SELECT lof_track('docs', 5, metric => 'cosine')")
    expected = pglof.lof(VECTORS, 5, "cosine").predict(VECTORS[:1] ** 2).lof[0]
    listed = (VECTORS[0] ** 2).tolist()
    points = ["embedding * embedding", "(embedding * embedding)::real[]", f"ARRAY{listed}"]
    points += [f"'{listed}'", f"'{listed}'::text", "'{" + str(listed)[1:-1] + "}'"]
    for point in points:
        query = f"SELECT lof_predict('docs_lof', {point}) FROM docs WHERE id = 1"
        assert value(db, query) == pytest.approx(expected, 1e-6), point
    named = f"query => 'TABLE docs', point => embedding::{TYPES[-1]}, metric => 'cosine'"
    assert value(db, f"SELECT lof_predict({named}) FROM docs LIMIT 1") > 0
    assert db.execute(
        "SELECT lof_predict('docs', NULL), lof_predict('docs', NULL::vector)"
    ).fetchone() == (None, None)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has 2 coordinates"):
        db.execute("SELECT lof_predict('docs_lof', '[1,2]'::vector)")


def test_sqlalchemy_passes_a_vector_column_as_it_is(db, dsn):
    load_docs(db)
    docs = sa.table("docs", sa.column("id"), sa.column("embedding"))
    query = sa.select(lof_predict("docs", docs.c.embedding, metric="cosine")).where(docs.c.id == 1)
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn))
    with engine.connect() as connection:
        found = connection.scalar(query)
    engine.dispose()
    assert found == pglof.lof(VECTORS, metric="cosine").predict(VECTORS[:1]).lof[0]


def test_the_overloads_need_the_right_to_call_lof_predict(db, role):
    load_docs(db)
    reader = role()
    db.execute(f"GRANT SELECT ON docs TO {reader.info.user}")
    first = "SELECT oid::regprocedure FROM pg_proc WHERE proname = 'lof_predict' AND %s"
    function = value(db, first % "proargtypes[1] = 'float8[]'::regtype")
    db.execute(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="lof_predict"):
        reader.execute("SELECT lof_predict('docs', embedding) FROM docs")


@pytest.mark.parametrize("source", ["homes", "homes_lof"])
def test_an_explanation_names_the_column_that_matters(client, source):
    client.sql(
        "CREATE TABLE homes AS SELECT id, CASE id WHEN 7 THEN 33 ELSE 3 END AS bedrooms, "
        "2000 + id * 9 AS sqft FROM generate_series(1, 60) AS id"
    )
    options = {"columns": ["sqft", "bedrooms"], "scale": "standard"}
    client.call("track", source="homes", **options)
    (found,) = client.call("explain", source=source, key=7, **options)
    assert found["summary"].endswith(". Its bedrooms is 33; theirs is 3.")


@pytest.mark.parametrize("type_", ["vector", *(f"{name}(3)" for name in TYPES)])
@pytest.mark.parametrize("limit", ["1GB", "1MB"])
def test_stored_vectors_are_the_sources_to_the_bit(client, type_, limit):
    vectors = np.random.default_rng(2).normal(size=(5000, 3))
    vectors[:2, 0] = -0.0, 7.038531e-26
    load_docs(client.connection, type_, vectors)
    client.sql(f"UPDATE docs SET embedding = NULL WHERE id = 9; SET pglof.max_memory = '{limit}'")
    client.call("track", source="docs", k=3, metric="cosine")
    client.sql("RESET pglof.max_memory")
    query = "SELECT id, embedding::text FROM {} ORDER BY id"
    for rebuild in (False, True):
        client.sql("UPDATE docs SET embedding = embedding + embedding WHERE id % 999 = 5")
        client.sql("UPDATE docs SET embedding = NULL WHERE id = %s", [20 + rebuild])
        client.call("refresh", source="docs", rebuild=rebuild)
        stored, source = (
            client.sql(query.format(name)).fetchall() for name in ("docs_lof", "docs")
        )
        assert stored == source
        assert_equals_fresh(client, "docs_lof")


def test_many_new_vectors_score_alike_against_tiles_and_in_memory(client):
    vectors = np.random.default_rng(3).integers(-99, 99, (1500, 70)) / 16
    load_docs(client.connection, "vector(70)", vectors)
    client.sql("ALTER TABLE docs ADD kind int; UPDATE docs SET kind = (id % 9 = 0)::int")
    client.sql("CREATE TABLE drafts AS SELECT * FROM docs WHERE id > 1200")
    client.sql("DELETE FROM docs WHERE id > 1210; UPDATE drafts SET kind = 7 WHERE id = 1300")
    options = {"k": 5, "metric": "cosine", "partition_by": ["kind"]}
    client.call("track", source="docs", **options)
    stored, computed = (
        list(client.call("predict_all", source=source, candidates="drafts", **options))
        for source in ("docs_lof", "docs")
    )
    assert stored == computed and sum(row["lof"] is None for row in stored) == 1
