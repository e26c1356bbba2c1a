"""Every SQL call through SQLAlchemy, and data frames read through them."""

import inspect
import subprocess
import sys
from datetime import timedelta

import geopandas
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, mapped_column

import pglof
from pglof import sqlalchemy as calls
from pglof.install.installer import install
from tests.support.tables import load

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


class Base(DeclarativeBase):
    pass


class Site(Base):
    __tablename__ = "sites"
    id: Mapped[int] = mapped_column(primary_key=True)
    lat: Mapped[float]
    lon: Mapped[float]
    kind: Mapped[str | None]


def engine_of(dsn):
    return sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(dsn), poolclass=sa.NullPool
    )


@pytest.fixture
def session(dsn, sites):
    with Session(engine_of(dsn)) as session:
        yield session


def scores_by_id(connection, scores):
    return connection.scalars(sa.select(scores.c.lof).order_by(scores.c.id)).all()


def test_arguments_and_columns_are_those_of_the_installed_calls(db):
    installed = db.execute(
        "SELECT DISTINCT proname::text, proargnames[:pronargs], proargnames[pronargs + 1:] "
        r"FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'lof\_%'"
    ).fetchall()
    assert {row[0] for row in installed} | {"lof_status"} == set(calls.__all__)
    for name, arguments, columns in installed:
        call = getattr(calls, name)
        parameters = inspect.signature(call).parameters
        assert [p for p in parameters if p != "schema"] == arguments
        if columns:
            required = ["sites" for p in parameters.values() if p.default is p.empty]
            assert call(*required).c.keys() == columns
    status = db.execute("SELECT * FROM lof_status").description
    assert calls.lof_status().c.keys() == [column.name for column in status]


def test_scores_join_with_a_model(session):
    scores = calls.lof_scores(Site, 10, top=1)
    query = sa.select(Site, scores.c.is_outlier).join(scores, scores.c.id == Site.id)
    assert session.execute(query).all() == [(session.get(Site, 7), True)]


@pytest.mark.parametrize("source", [Site, Site.__table__, sa.table("sites"), "public.sites"])
def test_options_reach_the_call_even_from_the_statement_cache(session, points, source):
    for k in (5, 8):
        options = {"k_max": 12, "metric": "euclidean", "scale": "robust", "threshold": 1.2}
        scores = calls.lof_scores(source, k, columns=["lat", "lon"], partition_by="kind", **options)
        expected = pglof.lof(points, k, partition_by=[0, 1] * 150, **options)
        np.testing.assert_allclose(scores_by_id(session, scores), expected.lof)


def test_a_select_is_a_query_with_its_own_values_and_schema(session, db, points):
    db.execute("CREATE SCHEMA other; CREATE TABLE other.sites AS SELECT * FROM sites WHERE id > 9")
    session.connection(execution_options={"schema_translate_map": {None: "other"}})
    for most in (100, 200):
        rows = sa.select(Site).where(Site.id <= most, Site.kind.not_like("%it's :a \\\\%")).cte()
        scores = calls.lof_scores(query=sa.select(rows), k=5)
        expected = pglof.lof(points[9:most], 5, "haversine")
        np.testing.assert_allclose(scores_by_id(session, scores), expected.lof)


def test_neighbors_join_a_model_twice(session):
    edges, other = calls.lof_neighbors(Site, 3), aliased(Site)
    query = (
        sa.select(edges.c.rank, other.lat)
        .join_from(Site, edges, edges.c.id == Site.id)
        .join(other, other.id == edges.c.neighbor_id)
        .where(Site.lat < 0)
        .order_by(edges.c.rank)
    )
    assert [(rank, round(lat)) for rank, lat in session.execute(query)] == [
        (1, 47),
        (2, 47),
        (3, 47),
    ]


def test_tuning_takes_any_iterable(session, points):
    found = session.execute(sa.select(calls.lof_tune(Site, np.arange(5, 9), (0.02, 0.05)))).all()
    expected = pglof.tune(points, range(5, 9), [0.02, 0.05], metric="haversine")
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float))


def test_new_points_are_values_columns_or_a_table(session, db, points):
    load(db, "staging", [[48, 11]], ["odd"])
    staging = sa.table("staging", sa.column("lat"), sa.column("lon"), sa.column("kind"))
    expected = pglof.lof(points[::2], 10, "haversine").predict([[48, 11]]).lof[0]
    for score in (
        calls.lof_predict(Site, (48, 11), 10, partition_by=["kind"], partition=["odd"]),
        calls.lof_predict(
            Site,
            [staging.c.lat, staging.c.lon],
            10,
            partition_by="kind",
            partition=[staging.c.kind],
        ),
        calls.lof_predict_all(Site, staging, 10, partition_by=["kind"]).c.lof,
    ):
        assert session.scalar(sa.select(score)) == pytest.approx(expected)


def test_a_key_to_explain_is_a_value_or_a_column(session):
    why = session.execute(sa.select(calls.lof_explain(Site, 7, 10))).one()
    assert len(why.neighbors) == 10
    each = calls.lof_explain(Site, Site.id, 10)
    query = sa.select(each.c.summary).join_from(Site, each, sa.true()).where(Site.id == 7)
    assert session.scalars(query).all() == [why.summary]


def test_a_check_lists_rows_and_an_assert_raises(session):
    failures = calls.lof_check(Site, ignore=[])
    assert session.execute(sa.select(failures.c.id, failures.c.problem)).all() == [(7, "misplaced")]
    session.execute(sa.select(calls.lof_assert(Site, max_failures=1)))
    with pytest.raises(sa.exc.IntegrityError, match="1 misplaced"):
        session.execute(sa.select(calls.lof_assert(Site, baseline=Site)))


def test_a_check_takes_regions_and_accepted_rows_and_gives_repairs(session):
    failures = calls.lof_check(Site, regions=["kind"])
    assert session.execute(sa.select(failures.c.id, failures.c.repair[1] > 0)).all() == [(7, True)]
    session.execute(sa.text("CREATE TABLE passed AS SELECT * FROM sites WHERE id = 7"))
    session.execute(sa.select(calls.lof_assert(Site, regions=[], accepted="passed")))


def test_tracking_from_start_to_end(session):
    status = calls.lof_status()
    state = sa.select(status.c.view, status.c.k, status.c.rows, status.c.is_fresh)
    assert session.scalar(sa.select(calls.lof_track(Site, 10, name="s", build=False))) == "s"
    session.add(Site(id=301, lat=48, lon=11))
    session.commit()
    stages = session.execute(sa.select(calls.lof_refresh())).all()
    assert [(row.view, type(row.duration)) for row in stages] == [("s", timedelta)] * 4
    assert session.execute(state).all() == [("s", 10, 301, True)]
    session.execute(sa.select(calls.lof_untrack(Site)))
    assert session.execute(state).all() == []


def test_odd_names_another_install_schema_and_translated_schemas(empty_dsn, kernels, points):
    install(empty_dsn, schema="My Tools")
    name = 'It\'s 100% "odd"'
    with psycopg.connect(empty_dsn, autocommit=True) as db:
        for schema, count in (("One", 100), ("Two", 200)):
            load(db, "t", points[:count])
            db.execute(f'CREATE SCHEMA "{schema}"; ALTER TABLE t SET SCHEMA "{schema}"')
            db.execute(f'ALTER TABLE "{schema}".t RENAME TO "It\'s 100% ""odd"""')
    tables = [sa.Table(name, sa.MetaData(), schema=schema) for schema in ("One", "Two")]
    one, two = (calls.lof_scores(table, schema="My Tools") for table in tables)
    with engine_of(empty_dsn).connect() as connection:
        assert [len(scores_by_id(connection, scores)) for scores in (one, two)] == [100, 200]
        assert connection.execute(sa.select(calls.lof_status(schema="My Tools"))).all() == []
        connection.execution_options(schema_translate_map={"One": "Two"})
        assert len(scores_by_id(connection, one)) == 200


def test_pandas_reads_typed_columns(session, points):
    frame = pd.read_sql(sa.select(calls.lof_scores(Site)), session.connection(), index_col="id")
    assert frame.is_outlier.dtype == bool
    np.testing.assert_allclose(frame.sort_index().lof, pglof.lof(points, metric="haversine").lof)


@pytest.mark.postgis
def test_geopandas_reads_scores_beside_a_geometry(db, session, points):
    db.execute("CREATE TABLE pins AS SELECT id, ST_Point(lon, lat, 4326) AS geom FROM sites")
    pins = sa.table("pins", sa.column("id"), sa.column("geom"))
    scores = calls.lof_scores(pins, top=1)
    query = sa.select(pins, scores.c.lof).join(scores, scores.c.id == pins.c.id)
    frame = geopandas.read_postgis(query, session.connection())
    assert frame.crs.to_epsg() == 4326
    assert [(point.y, point.x) for point in frame.geom] == [tuple(points[6])]


def test_mistakes_are_refused_before_any_sql():
    with pytest.raises(pglof.LofError, match="unknown method"):
        calls.lof_scores(Site, method="best")
    with pytest.raises(pglof.LofError, match="pass it as query"):
        calls.lof_scores(sa.select(Site))
    with pytest.raises(pglof.LofError, match="takes no k"):
        calls.lof_tune(Site, k=10)
    with pytest.raises(TypeError, match="kk"):
        calls.lof_scores(Site, kk=10)


@pytest.mark.system
def test_a_type_checker_sees_the_options(pytestconfig):
    program = (
        "from pglof.sqlalchemy import lof_check\n"
        "lof_check('a', 10, baseline='b', partition_by=['c'], schema='d').c.id\n"
        "lof_check('a', k_max='ten')\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c"]
    found = subprocess.run(
        [*command, program], capture_output=True, text=True, cwd=pytestconfig.rootpath
    )
    assert '<string>:3: error: Argument "k_max"' in found.stdout
    assert "Found 1 error" in found.stdout


def test_times_and_values_are_arguments(session):
    jumps = calls.lof_check(Site, time_column="id", max_speed=1e6, partition_by="kind")
    assert session.execute(sa.select(jumps.c.id, jumps.c.problem)).all() == [(7, "jump")]
    odd = calls.lof_scores(Site, value_column="lat", top=1)
    assert session.execute(sa.select(odd.c.id, odd.c.lrd)).all() == [(7, None)]
