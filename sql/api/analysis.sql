-- The calls with short answers: tuning, one new point, one explanation.

-- RETURNS TABLE will not do for lof_tune, where contamination is both an argument and a column.
DO $$
BEGIN
    CREATE TYPE @public@.lof_tuning AS (@Tune.columns@);
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

CREATE OR REPLACE FUNCTION @public@.lof_tune(@Tune.arguments@)
RETURNS SETOF @public@.lof_tuning LANGUAGE sql STABLE ROWS 10
BEGIN ATOMIC @Tune.rows@; END;

COMMENT ON FUNCTION @public@.lof_tune IS
'Chooses k and contamination together: SELECT * FROM lof_tune(''sites'') WHERE is_best.
The grids default to ks 10..50 and contaminations 0.01..0.10. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_predict(@Predict.arguments@)
RETURNS float8 LANGUAGE sql STABLE
RETURN (@Predict.answer@ -> 0 ->> 'lof')::float8;

-- A point as pgvector prints it, or as an array is printed.
CREATE OR REPLACE FUNCTION pglof.as_point(printed text) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN translate(printed, '[]', '{}')::float8[];

-- These two take pgvector's text and its types, whether or not it is installed. The first is also
-- where a literal with no type goes, which would otherwise fit both of the others. Their bodies name
-- every schema, since a SET clause would hide the caller's search path from a query.
CREATE OR REPLACE FUNCTION @public@.lof_predict(@PredictText.arguments@)
RETURNS float8 LANGUAGE sql STABLE AS @predict_printed@;

CREATE OR REPLACE FUNCTION @public@.lof_predict(@PredictVector.arguments@)
RETURNS float8 LANGUAGE sql STABLE AS @predict_printed@;

COMMENT ON FUNCTION @public@.lof_predict(@PredictText.types@) IS
'Scores one new point that is given as text: SELECT lof_predict(''docs_lof'', ''[1, 2, 3]'').
Takes the options of lof_scores.';

COMMENT ON FUNCTION @public@.lof_predict(@PredictVector.types@) IS
'Scores one new vector: SELECT lof_predict(''docs_lof'', embedding) FROM drafts.
Takes the options of lof_scores.';

COMMENT ON FUNCTION @public@.lof_predict(@Predict.types@) IS
'Scores one new point: SELECT lof_predict(''sites_lof'', ARRAY[48.1, 11.5]), as (latitude, longitude)
under haversine. partition gives its values of partition_by. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_explain(@Explain.arguments@)
RETURNS TABLE (@Explain.columns@) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC @Explain.rows@; END;

CREATE OR REPLACE FUNCTION @public@.lof_explain(@ExplainInteger.arguments@)
RETURNS TABLE (@ExplainInteger.columns@) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC @ExplainInteger.rows@; END;

COMMENT ON FUNCTION @public@.lof_explain(@Explain.types@) IS
'Says why a row has its score: SELECT summary FROM lof_explain(''sites_lof'', ''A-17'').
key is the row''s key as lof_scores prints it. Takes the options of lof_scores.';

COMMENT ON FUNCTION @public@.lof_explain(@ExplainInteger.types@) IS
'Says why a row has its score: SELECT summary FROM lof_explain(''sites_lof'', 42).
Takes the options of lof_scores.';
