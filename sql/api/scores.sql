-- The calls that give a row for each source row.
--
-- They are SQL-standard bodies with no SET clause: names are bound here, and the planner inlines
-- them, so that rows stream out of each batch and a column that nobody reads costs little.

CREATE OR REPLACE FUNCTION pglof.scored_rows(call text, arguments jsonb)
RETURNS TABLE (id bigint, lof float8, is_outlier boolean, k_distance float8, lrd float8, key text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT nullif(r.id, r.null_int), nullif(r.lof, 'NaN'), nullif(r.flag, r.null_int) = 1,
           nullif(r.k_distance, 'NaN'), nullif(r.lrd, 'NaN'),
           coalesce(r.key, nullif(r.id, r.null_int)::text)
    FROM (
        SELECT unnest(pglof.unpack((b).int1)) AS id, unnest(pglof.unpack((b).int2)) AS flag,
               unnest(pglof.unpack((b).float1)) AS lof,
               unnest(pglof.unpack((b).float2)) AS k_distance,
               unnest(pglof.unpack((b).float3)) AS lrd, unnest((b).text1) AS key, (b).null_int
        FROM (SELECT pglof.checked(pglof.read(call, pglof.as_bytes(arguments))) AS b) AS batches
    ) AS r;
END;

CREATE OR REPLACE FUNCTION @public@.lof_scores(
    source regclass, k integer DEFAULT NULL, @options@, top integer DEFAULT NULL
) RETURNS TABLE (id bigint, lof float8, is_outlier boolean, k_distance float8, lrd float8, key text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pglof.scored_rows('scores', jsonb_build_object(
        'source', source::oid::bigint, 'k', k, @options_json@, 'top', top));
END;

COMMENT ON FUNCTION @public@.lof_scores IS
'Scores each row of a table or view, most outlying first: SELECT * FROM lof_scores(''sites'', 10).
About 1 is ordinary. Rows that cannot be scored come last, with NULLs.
@options_help@
  top: Return only this many rows.';

CREATE OR REPLACE FUNCTION @public@.lof_predict_all(
    source regclass, candidates regclass, k integer DEFAULT NULL, @options@
) RETURNS TABLE (id bigint, lof float8, is_outlier boolean, k_distance float8, lrd float8, key text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pglof.scored_rows('predict_all', jsonb_build_object(
        'source', source::oid::bigint, 'candidates', candidates::oid::bigint,
        'k', k, @options_json@));
END;

COMMENT ON FUNCTION @public@.lof_predict_all IS
'Scores each row of candidates as a new point among the rows of source:
SELECT * FROM lof_predict_all(''sites_lof'', ''staging''). Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_neighbors(source regclass, k integer DEFAULT NULL, @options@)
RETURNS TABLE (
    id bigint, neighbor_id bigint, rank integer, distance float8, reach_distance float8,
    copies bigint, key text, neighbor_key text
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT nullif(r.id, r.null_int), nullif(r.neighbor_id, r.null_int), r.rank::integer,
           r.distance, r.reach, r.copies, coalesce(r.key, nullif(r.id, r.null_int)::text),
           coalesce(r.neighbor_key, nullif(r.neighbor_id, r.null_int)::text)
    FROM (
        SELECT unnest(pglof.unpack((b).int1)) AS id, unnest(pglof.unpack((b).int2)) AS neighbor_id,
               unnest(pglof.unpack((b).int3)) AS rank, unnest(pglof.unpack((b).int4)) AS copies,
               unnest(pglof.unpack((b).float1)) AS distance,
               unnest(pglof.unpack((b).float2)) AS reach,
               unnest((b).text1) AS key, unnest((b).text2) AS neighbor_key, (b).null_int
        FROM (
            SELECT pglof.checked(pglof.read('neighbors', pglof.as_bytes(jsonb_build_object(
                'source', source::oid::bigint, 'k', k, @options_json@)))) AS b
        ) AS batches
    ) AS r;
END;

COMMENT ON FUNCTION @public@.lof_neighbors IS
'A row for each source row and each location in its neighbourhood, nearest first:
SELECT * FROM lof_neighbors(''sites'', 10) WHERE id = 42. Takes the options of lof_scores.';
