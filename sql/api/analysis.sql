-- The calls with short answers: tuning, one new point, one explanation.

DO $$
BEGIN
    CREATE TYPE @public@.lof_tuning AS (
        contamination float8, k integer, t float8, probability float8, is_best boolean
    );
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

CREATE OR REPLACE FUNCTION @public@.lof_tune(
    source regclass, ks integer[] DEFAULT NULL, contaminations float8[] DEFAULT NULL, @options@
) RETURNS SETOF @public@.lof_tuning
LANGUAGE sql STABLE ROWS 10
BEGIN ATOMIC
    SELECT * FROM jsonb_populate_recordset(NULL::@public@.lof_tuning, pglof.answer('tune',
        jsonb_build_object('source', source::oid::bigint, 'ks', ks,
                           'contaminations', pglof.as_json(contaminations), @options_json@)));
END;

COMMENT ON FUNCTION @public@.lof_tune IS
'Chooses k and contamination together: SELECT * FROM lof_tune(''sites'') WHERE is_best.
The grids default to ks 10..50 and contaminations 0.01..0.10. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_predict(
    source regclass, point float8[], k integer DEFAULT NULL, @options@,
    partition text[] DEFAULT NULL
) RETURNS float8
LANGUAGE sql STABLE
RETURN (pglof.answer('predict', jsonb_build_object(
    'source', source::oid::bigint, 'point', pglof.as_json(point), 'k', k, @options_json@,
    'partition', partition)) -> 0 ->> 'lof')::float8;

COMMENT ON FUNCTION @public@.lof_predict IS
'Scores one new point: SELECT lof_predict(''sites_lof'', ARRAY[48.1, 11.5]), as (latitude, longitude)
under haversine. partition gives its values of partition_by. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION pglof.explained(arguments jsonb)
RETURNS TABLE (lof float8, summary text, neighbors jsonb, contributions jsonb)
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM jsonb_to_recordset(pglof.answer('explain', arguments))
        AS r(lof float8, summary text, neighbors jsonb, contributions jsonb);
END;

CREATE OR REPLACE FUNCTION @public@.lof_explain(
    source regclass, key text, k integer DEFAULT NULL, @options@
) RETURNS TABLE (lof float8, summary text, neighbors jsonb, contributions jsonb)
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM pglof.explained(jsonb_build_object(
        'source', source::oid::bigint, 'key', key, 'k', k, @options_json@));
END;

CREATE OR REPLACE FUNCTION @public@.lof_explain(
    source regclass, key bigint, k integer DEFAULT NULL, @options@
) RETURNS TABLE (lof float8, summary text, neighbors jsonb, contributions jsonb)
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM pglof.explained(jsonb_build_object(
        'source', source::oid::bigint, 'key', key::text, 'k', k, @options_json@));
END;

COMMENT ON FUNCTION @public@.lof_explain(regclass, text, integer, @option_types@) IS
'Says why a row has its score: SELECT summary FROM lof_explain(''sites_lof'', ''A-17'').
key is the row''s key as lof_scores prints it. Takes the options of lof_scores.';

COMMENT ON FUNCTION @public@.lof_explain(regclass, bigint, integer, @option_types@) IS
'Says why a row has its score: SELECT summary FROM lof_explain(''sites_lof'', 42).
Takes the options of lof_scores.';
