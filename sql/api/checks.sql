-- The data-quality gate.

CREATE OR REPLACE FUNCTION @public@.lof_check(
    source regclass, k integer DEFAULT NULL, @options@,
    baseline regclass DEFAULT NULL, ignore text[] DEFAULT NULL
) RETURNS TABLE (id bigint, problem text, lof float8, hint text, key text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT nullif(r.id, r.null_int), (@problems@)[r.problem + 1], nullif(r.lof, 'NaN'), r.hint,
           coalesce(r.key, nullif(r.id, r.null_int)::text)
    FROM (
        SELECT unnest(pglof.unpack((b).int1)) AS id, unnest(pglof.unpack((b).int2)) AS problem,
               unnest(pglof.unpack((b).float1)) AS lof,
               unnest((b).text1) AS hint, unnest((b).text2) AS key, (b).null_int
        FROM (
            SELECT pglof.checked(pglof.read('check', pglof.as_bytes(jsonb_build_object(
                'source', source::oid::bigint, 'k', k, @options_json@,
                'baseline', baseline::oid::bigint, 'ignore', ignore)))) AS b
        ) AS batches
    ) AS r;
END;

COMMENT ON FUNCTION @public@.lof_check IS
'The rows that fail a data-quality check, each with its problem and a hint:
SELECT * FROM lof_check(''staging'', baseline => ''sites_lof''). threshold defaults to 10 here.
baseline is a trusted relation to score against; ignore lists problems to leave out.
Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_assert(
    source regclass, k integer DEFAULT NULL, @options@,
    baseline regclass DEFAULT NULL, ignore text[] DEFAULT NULL, max_failures integer DEFAULT 0
) RETURNS void
-- VOLATILE, so that the planner neither drops the call nor makes it early.
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pglof.answer('assert', jsonb_build_object(
        'source', source::oid::bigint, 'k', k, @options_json@,
        'baseline', baseline::oid::bigint, 'ignore', ignore, 'max_failures', max_failures));
END $$;

COMMENT ON FUNCTION @public@.lof_assert IS
'Raises check_violation if more than max_failures rows fail lof_check, whose arguments it takes:
SELECT lof_assert(''staging'', baseline => ''sites_lof'').';
