"""Stored format 2: small tiles, whose stages are arrays, and no row for each score.

Addresses keep their values. Format 1 gave a slot 16 bits and format 2 gives it 8, so each run of
256 slots in an old tile becomes a tile. The three views of each source are left as stubs with no
rows, which the installer then defines anew.
"""

from alembic import op

revision = "0003"
down_revision = "0002"

CATALOG = """
ALTER TABLE pglof.tracked RENAME srid TO variant;
UPDATE pglof.tracked SET format = 2, tile_size = least(tile_size, 128);
ALTER TABLE pglof.tracked ALTER format SET DEFAULT 2, ALTER tile_size SET DEFAULT 128,
    DROP CONSTRAINT tracked_tile_size_check, ADD CHECK (tile_size BETWEEN 2 AND 128);

DROP TABLE pglof.template_rows, pglof.template_scores, pglof.template_groups,
    pglof.template_directory, pglof.template_tiles;

CREATE TABLE pglof.template_rows (address bigint NOT NULL);

CREATE TABLE pglof.template_groups (group_id integer PRIMARY KEY, cutoff float8, model bytea);

CREATE TABLE pglof.template_points (
    tile integer PRIMARY KEY,
    group_id integer NOT NULL,
    width integer,
    metric text,
    points float8[]
);

CREATE TABLE pglof.template_lists (
    tile integer PRIMARY KEY,
    group_id integer NOT NULL,
    copies bytea,
    radii bytea,
    ends bytea,
    addresses bytea,
    entries bytea,
    distances float8[]
);

CREATE TABLE pglof.template_scores (
    tile integer PRIMARY KEY,
    group_id integer NOT NULL,
    lof float8[],
    k_distance float8[],
    lrd float8[],
    neighbors bytea,
    k_index bytea,
    k_distance_by_k float8[],
    lrd_by_k float8[]
);

CREATE TABLE pglof.template_directory (
    tile integer PRIMARY KEY,
    group_id integer NOT NULL,
    box float8[],
    members bytea,
    boxes float8[]
);
CREATE INDEX ON pglof.template_directory (group_id);

CREATE TABLE pglof.template_outliers (
    address bigint PRIMARY KEY,
    lof float8 NOT NULL,
    copies bigint NOT NULL
);
CREATE INDEX ON pglof.template_outliers (lof);

-- Floats do not compress, and SQL can read a slice of an uncompressed value without fetching it
-- all. The arrays that the first view reads always stay in their row.
ALTER TABLE pglof.template_groups ALTER model SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_points ALTER points SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_lists ALTER copies SET STORAGE PLAIN, ALTER radii SET STORAGE PLAIN,
    ALTER ends SET STORAGE PLAIN, ALTER addresses SET STORAGE EXTERNAL,
    ALTER entries SET STORAGE EXTERNAL, ALTER distances SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_scores ALTER lof SET STORAGE PLAIN, ALTER k_distance SET STORAGE PLAIN,
    ALTER lrd SET STORAGE PLAIN, ALTER neighbors SET STORAGE EXTERNAL,
    ALTER k_index SET STORAGE EXTERNAL, ALTER k_distance_by_k SET STORAGE EXTERNAL,
    ALTER lrd_by_k SET STORAGE EXTERNAL;
ALTER TABLE pglof.template_directory ALTER box SET STORAGE EXTERNAL,
    ALTER members SET STORAGE EXTERNAL, ALTER boxes SET STORAGE EXTERNAL;
"""

# A part of format 1 is a series of big-endian 8-byte words.
HELPERS = """
CREATE FUNCTION pglof.old_word(data bytea, index integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN ('x' || encode(substr(data, index * 8 + 1, 8), 'hex'))::bit(64)::bigint;

CREATE FUNCTION pglof.old_words(data bytea) RETURNS bigint[] LANGUAGE sql IMMUTABLE STRICT
RETURN ARRAY(SELECT pglof.old_word(data, at) FROM generate_series(0, length(data) / 8 - 1) AS at);

-- A float has a sign, 11 bits of exponent and 52 of fraction. Only a normal one has a leading 1.
CREATE FUNCTION pglof.old_floats(words bigint[]) RETURNS float8[] LANGUAGE sql IMMUTABLE STRICT
RETURN ARRAY(
    SELECT CASE WHEN word < 0 THEN -1 ELSE 1 END * CASE word >> 52 & 2047
        WHEN 2047 THEN CASE word & 4503599627370495 WHEN 0 THEN 'Infinity'::float8 ELSE 'NaN' END
        WHEN 0 THEN (word & 4503599627370495)::float8 * 2::float8 ^ (-1074)
        ELSE (word & 4503599627370495 | 4503599627370496)::float8
             * 2::float8 ^ ((word >> 52 & 2047) - 1075) END
    FROM unnest(words) AS word);

CREATE FUNCTION pglof.old_packed(numbers bigint[]) RETURNS bytea LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    width integer :=
        (SELECT (length(to_hex(coalesce(max(n), 0))) + 1) / 2 FROM unnest(numbers) AS n);
BEGIN
    RETURN set_byte('\\x00', 0, width) || (
        SELECT coalesce(string_agg(substr(int8send(n), 9 - width), ''), '')
        FROM unnest(numbers) AS n);
END $$;

-- Fills the new tables from the old ones. Both are found through the search path.
CREATE FUNCTION pglof.old_tiles(build integer, metric text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    page record;
    old record;
    width integer;
    ks integer;
    hi integer;
    tile integer;
    entry float8[];
    members bigint[];
    boxes float8[];
    copies bigint[];
    starts bigint[];
    neighbors bigint[];
    addresses bigint[];
BEGIN
    FOR page IN SELECT d.group_id, pglof.old_floats(pglof.old_words(d.data)) AS entries
                FROM old_directory AS d WHERE d.generation = build
    LOOP
        members := '{}';
        boxes := '{}';
        -- An entry has a tile's id, slots, rows and outliers, and then two boxes.
        WHILE cardinality(page.entries) > 0 LOOP
            WITH part AS (SELECT t.part, t.data || '' AS data FROM tiles AS t
                          WHERE t.generation = build AND t.tile = page.entries[1]::integer)
            SELECT (SELECT pglof.old_floats(pglof.old_words(data)) FROM part WHERE part = 1)
                       AS points,
                   (SELECT pglof.old_words(data) FROM part WHERE part = 2) AS copies,
                   (SELECT data FROM part WHERE part = 3) AS lists,
                   (SELECT pglof.old_words(data) FROM part WHERE part = 4) AS radii,
                   (SELECT data FROM part WHERE part = 5) AS k_distance,
                   (SELECT data FROM part WHERE part = 6) AS lrd,
                   page.entries[2]::integer AS slots
            INTO old;
            width := cardinality(old.points) / old.slots;
            ks := length(old.lrd) / 8 / old.slots;
            entry := page.entries[:4 + 4 * width];
            IF (width > 0 AND ks > 0) IS NOT TRUE THEN
                RAISE data_corrupted USING MESSAGE = 'a tile is damaged';
            END IF;
            page.entries := page.entries[5 + 4 * width:];

            FOR lo IN 0..old.slots - 1 BY 256 LOOP
                hi := least(lo + 256, old.slots);
                tile := entry[1]::integer * 256 + lo / 256;
                copies := old.copies[lo + 1:hi];
                CONTINUE WHEN 0 = ALL (copies);
                -- The old tile's boxes enclose the new one's. A refresh tightens them.
                members := members || tile::bigint;
                boxes := boxes || entry[5:];
                INSERT INTO points
                VALUES (tile, page.group_id, width, metric, old.points[lo * width + 1:hi * width]);

                -- The lists follow a table of their offsets. An entry is an address and a distance.
                starts := pglof.old_words(substr(old.lists, lo * 8 + 1, (hi - lo + 1) * 8));
                neighbors := ARRAY(
                    SELECT pglof.old_word(old.lists, at)
                    FROM generate_series(starts[1]::integer, starts[hi - lo + 1]::integer - 1, 2)
                         AS at);
                addresses := ARRAY(SELECT n FROM unnest(neighbors) AS n GROUP BY n ORDER BY n);
                INSERT INTO lists VALUES (
                    tile, page.group_id, pglof.old_packed(copies),
                    -- A radius keeps its first 24 bits, rounded up. A blank one was negative.
                    pglof.old_packed(ARRAY(SELECT (greatest(word, 0) + (1::bigint << 40) - 1) >> 40
                                           FROM unnest(old.radii[lo + 1:hi]) AS word)),
                    pglof.old_packed(ARRAY(SELECT (at - starts[1]) / 2
                                           FROM unnest(starts[2:]) AS at)),
                    pglof.old_packed(addresses),
                    pglof.old_packed(ARRAY(SELECT width_bucket(n, addresses) - 1::bigint
                                           FROM unnest(neighbors) AS n)),
                    CASE WHEN width > 3 THEN pglof.old_floats(ARRAY(
                        SELECT pglof.old_word(old.lists, at + 1) FROM generate_series(
                            starts[1]::integer, starts[hi - lo + 1]::integer - 1, 2) AS at)) END);

                INSERT INTO scores
                SELECT tile, page.group_id, array_agg(coalesce(s.lof, 'NaN') ORDER BY slot),
                       array_agg(coalesce(s.k_distance, CASE WHEN ks = 1 THEN (pglof.old_floats(
                           ARRAY[pglof.old_word(old.k_distance, lo + slot)]))[1] END, 'NaN')
                           ORDER BY slot),
                       array_agg(coalesce(s.lrd, 'NaN') ORDER BY slot),
                       pglof.old_packed(array_agg(coalesce(s.neighbors, 0)::bigint ORDER BY slot)),
                       CASE WHEN ks > 1 THEN pglof.old_packed(
                           array_agg(coalesce(s.k_index, 0)::bigint ORDER BY slot)) END,
                       CASE WHEN ks > 1 THEN pglof.old_floats(pglof.old_words(
                           substr(old.k_distance, lo * ks * 8 + 1, (hi - lo) * ks * 8))) END,
                       CASE WHEN ks > 1 THEN pglof.old_floats(pglof.old_words(
                           substr(old.lrd, lo * ks * 8 + 1, (hi - lo) * ks * 8))) END
                FROM generate_series(0, hi - lo - 1) AS slot LEFT JOIN LATERAL (
                    SELECT * FROM old_scores WHERE location = tile * 256::bigint + slot
                    OFFSET 0) AS s ON true;
            END LOOP;
        END LOOP;
        -- A page's box has the lowest of each low corner, and the highest of each high one.
        INSERT INTO directory SELECT members[1], page.group_id, ARRAY(
            SELECT CASE side / width % 2 WHEN 0 THEN min(value) ELSE max(value) END
            FROM unnest(boxes) WITH ORDINALITY AS b(value, at),
                 CAST((at - 1) % (4 * width) AS integer) AS side
            GROUP BY side ORDER BY side), pglof.old_packed(members), boxes
        WHERE members <> '{}';
    END LOOP;
END $$;
"""

# Converts one storage. It runs as its owner, because the storage may hold that owner's code. With
# no `build`, the new tables stay empty.
CONVERT = """
CREATE FUNCTION pglof.old_storage(number integer, build integer, options jsonb)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    storage text := 'pglof_' || number;
    packed text := 'toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, '
                   'toast.autovacuum_vacuum_scale_factor = 0.02';
    name text;
    statement text;
BEGIN
    PERFORM set_config('search_path', 'pg_catalog, ' || storage || ', pg_temp', true);
    DROP VIEW IF EXISTS shared_rows, shared_scores, shared_groups, shared_directory, shared_tiles;
    ALTER TABLE scores RENAME TO old_scores;
    ALTER TABLE directory RENAME TO old_directory;
    ALTER INDEX IF EXISTS directory_pkey RENAME TO old_directory_pkey;
    ALTER SEQUENCE pages RENAME TO tile_ids;
    ALTER TABLE rows RENAME location TO address;
    ALTER INDEX IF EXISTS rows_location RENAME TO rows_address;
    DELETE FROM groups WHERE generation IS DISTINCT FROM build;
    ALTER TABLE groups DROP generation, ADD PRIMARY KEY (group_id);
    IF build IS NULL THEN
        DELETE FROM rows;
    END IF;

    FOREACH name IN ARRAY '{points,lists,scores,directory,outliers}'::text[] LOOP
        EXECUTE format('CREATE TABLE %I.%I (LIKE pglof.%I INCLUDING ALL) %s', storage, name,
                       'template_' || name,
                       CASE WHEN name <> 'outliers' THEN 'WITH (' || packed || ')' END);
        -- Each new table is as open as the rows are, and the planner may sample only its addresses.
        FOR statement IN
            SELECT format('ALTER TABLE %I ALTER %I SET STATISTICS %s', name, attname,
                          CASE WHEN attname IN ('tile', 'group_id', 'address') THEN 2 ELSE 0 END)
            FROM pg_attribute WHERE attrelid = name::regclass AND attnum > 0
            UNION ALL
            SELECT format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name)
            FROM pg_class WHERE oid = 'rows'::regclass AND relrowsecurity
        LOOP
            EXECUTE statement;
        END LOOP;
        PERFORM pglof.old_grants(name::regclass, 'rows');
    END LOOP;

    PERFORM pglof.old_tiles(build, options ->> 'metric') WHERE build IS NOT NULL;
    INSERT INTO outliers
    SELECT s.location, s.lof, s.copies FROM old_scores AS s JOIN groups AS g USING (group_id)
    WHERE s.lof > CASE WHEN options ? 'contamination' THEN g.cutoff ELSE coalesce(
        (options ->> 'threshold')::float8,
        CASE options ->> 'method' WHEN 'loop' THEN 0.9 ELSE 2 END) END;
    DROP TABLE tiles, old_scores, old_directory;

    FOREACH name IN ARRAY '{rows,groups,points,lists,scores,directory,outliers}'::text[] LOOP
        EXECUTE format('CREATE VIEW %1$I.%2$I AS SELECT * FROM %3$I
                        WHERE (SELECT pglof.guard(%4$s)) IS NOT NULL',
                       storage, 'shared_' || name, name, number);
        PERFORM pglof.old_grants(('shared_' || name)::regclass, NULL);
        EXECUTE format('GRANT SELECT ON %I TO PUBLIC', 'shared_' || name);
    END LOOP;
    ANALYZE rows (address), points (tile), lists (tile), scores (tile), directory (tile, group_id),
        outliers (address);
    RETURN true;
END $$;

-- Takes back what default privileges granted, and lets those read who may read the `model`.
CREATE FUNCTION pglof.old_grants(relation regclass, model regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(step.command, relation,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (VALUES (1, relation, 'REVOKE ALL ON %s FROM %s CASCADE'),
                     (2, model, 'GRANT SELECT ON %s TO %s')) AS step(number, listed, command)
        JOIN pg_class AS c ON c.oid = step.listed, aclexplode(c.relacl) AS a
        WHERE a.grantee <> c.relowner AND (step.number = 1 OR a.privilege_type = 'SELECT')
        ORDER BY step.number
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
"""

# A stub keeps a view's columns, and depends on what the view did, by which pglof knows it.
STUBS = r"""
CREATE FUNCTION pglof.old_views(number integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'CREATE OR REPLACE VIEW %s %s AS SELECT %s FROM pglof_%s.rows '
            'WHERE false AND pglof.guard(%4$s) IS NOT NULL %s',
            v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')',
            (SELECT string_agg(concat('NULL::', format_type(atttypid, atttypmod),
                                      ' COLLATE ' || nullif(attcollation, 0)::regcollation,
                                      ' AS ', quote_ident(attname)), ', ' ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = v.oid AND attnum > 0),
            number,
            (SELECT string_agg(format('AND %L::regclass IS NOT NULL', d.refobjid), ' ')
             FROM pg_depend AS d
             WHERE (d.classid, d.objid, d.refclassid) = (r.tableoid, r.oid, v.tableoid)
               AND d.refobjid <> v.oid AND d.refobjsubid = 0
               AND (SELECT relnamespace FROM pg_class WHERE oid = d.refobjid) <> s.relnamespace))
        FROM pg_class AS s, pg_rewrite AS r JOIN pg_class AS v ON v.oid = r.ev_class
        WHERE s.oid = to_regclass(format('pglof_%s.scores', number)) AND v.relkind = 'v'
          AND r.oid IN (SELECT objid FROM pg_depend
                        WHERE (refclassid, refobjid, classid) = (s.tableoid, s.oid, r.tableoid))
          AND r.oid IN (SELECT objid FROM pg_depend
                        WHERE refobjid = to_regprocedure('pglof.guard(integer)'))
          AND (v.relnamespace, v.relname) <> (s.relnamespace, 'shared_scores')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
"""

# REFRESH MATERIALIZED VIEW runs as the view's owner, who cannot get back the installer's rights.
AS_EACH_OWNER = r"""
GRANT SELECT ON pglof.template_points, pglof.template_lists, pglof.template_scores,
    pglof.template_directory, pglof.template_outliers TO PUBLIC;

DO $$
DECLARE
    storage record;
    build integer;
    link regclass;
BEGIN
    FOR storage IN
        SELECT n.nspname AS name, n.nspowner::regrole AS owner, number, t.generation, t.options
        FROM pg_class AS log,
             CAST(substring(log.relname FROM '^changes_(\d+)$') AS integer) AS number
        JOIN pg_namespace AS n ON n.nspname = 'pglof_' || number
        LEFT JOIN pglof.tracked AS t ON t.id = number
        WHERE log.relnamespace = 'pglof'::regnamespace ORDER BY number
    LOOP
        -- Stages that are damaged are left out in a second attempt.
        FOREACH build IN ARRAY ARRAY[storage.generation, NULL] LOOP
            BEGIN
                PERFORM pglof.old_views(storage.number);
                EXECUTE format(
                    'CREATE MATERIALIZED VIEW %1$I.upgrade AS
                         SELECT pglof.old_storage(%3$s, %4$L, %5$L) WITH NO DATA;
                     ALTER MATERIALIZED VIEW %1$I.upgrade OWNER TO %2$s;
                     REFRESH MATERIALIZED VIEW %1$I.upgrade;
                     DROP MATERIALIZED VIEW %1$I.upgrade',
                    storage.name, storage.owner, storage.number, build, storage.options);
                UPDATE pglof.tracked SET generation = NULL, rows = NULL, outliers = NULL
                WHERE id = storage.number AND build IS NULL;
                EXIT;
            EXCEPTION
                WHEN lock_not_available OR transaction_rollback OR insufficient_resources
                     OR system_error THEN RAISE;
                -- One owner's altered storage must not keep everyone from upgrading.
                WHEN OTHERS THEN
                    RAISE WARNING 'the storage % could not be converted: %', storage.name, SQLERRM;
            END;
            IF build IS NULL THEN
                PERFORM pglof.old_views(storage.number);
                -- With no record and no definition, lof_status says to track again.
                DELETE FROM pglof.tracked WHERE id = storage.number;
                link := to_regclass('pglof.source_' || storage.number);
                IF link IS NOT NULL THEN
                    EXECUTE format('CREATE OR REPLACE VIEW %s AS SELECT %L::regclass IS NOT NULL '
                                   'AS has_source, NULL::jsonb AS definition', link, (
                        SELECT d.refobjid FROM pg_rewrite AS r
                        JOIN pg_depend AS d ON d.objid = r.oid
                        WHERE r.ev_class = link AND d.classid = r.tableoid AND d.refobjid <> link));
                END IF;
                EXIT;
            END IF;
        END LOOP;
    END LOOP;
END $$;

DROP FUNCTION pglof.old_views, pglof.old_storage, pglof.old_grants, pglof.old_tiles,
    pglof.old_packed, pglof.old_floats, pglof.old_words, pglof.old_word;
"""


def upgrade() -> None:
    for statements in (CATALOG, HELPERS, CONVERT, STUBS, AS_EACH_OWNER):
        op.get_bind().exec_driver_sql(statements, execution_options={"no_parameters": True})
