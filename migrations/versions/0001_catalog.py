"""Stored format 1: the catalog, and the templates of each tracked view's own tables."""

from alembic import op

revision = "0001"
down_revision = None

TABLES = """
CREATE TABLE pglof.installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version text NOT NULL,
    schema_name text NOT NULL,
    runtime text[],
    build text,
    max_memory bigint NOT NULL
);

CREATE TABLE pglof.tracked (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    format integer NOT NULL DEFAULT 1,
    source regclass NOT NULL,
    view regclass,
    -- lof_status casts k to an integer, so a bad value in one row would break it for everyone.
    options jsonb NOT NULL CHECK (options ->> 'k' ~ '^[0-9]{1,9}$'),
    -- The source's columns that are stored, as c1, c2... of the rows table. Keys come first.
    reads text[] NOT NULL,
    key_count integer NOT NULL,
    -- The numbers of those columns. They survive a rename, but are valid only while the source's
    -- OID is source_oid.
    attnums integer[] NOT NULL,
    source_oid bigint NOT NULL,
    watched boolean NOT NULL,
    tile_size integer NOT NULL DEFAULT 512 CHECK (tile_size BETWEEN 2 AND 16384),
    generation integer,
    dimensions integer,
    fingerprint text,
    rows bigint,
    outliers bigint,
    refreshed_at timestamptz,
    last_refresh jsonb
);

-- keys holds an array literal for each key column. NULL asks for a rebuild.
CREATE TABLE pglof.template_changes (count bigint NOT NULL, keys text[]);

CREATE TABLE pglof.template_rows (location bigint NOT NULL);

CREATE TABLE pglof.template_scores (
    location bigint NOT NULL,
    lof float8,
    k_distance float8,
    lrd float8,
    copies bigint NOT NULL,
    group_id integer NOT NULL,
    k_index integer NOT NULL,
    neighbors integer NOT NULL
);

CREATE TABLE pglof.template_groups (
    generation integer NOT NULL,
    group_id integer NOT NULL,
    cutoff float8,
    model bytea,
    PRIMARY KEY (generation, group_id)
);

CREATE TABLE pglof.template_directory (
    generation integer NOT NULL,
    group_id integer NOT NULL,
    page integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (generation, group_id, page)
);

CREATE TABLE pglof.template_tiles (
    generation integer NOT NULL,
    tile integer NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (generation, tile, part)
);

-- Floats do not compress, and SQL can read a slice of an uncompressed value without fetching it
-- all.
ALTER TABLE pglof.template_changes ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_groups ALTER model SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_directory ALTER data SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_tiles ALTER data SET STORAGE EXTERNAL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(TABLES)
