-- The calls that give a row for each source row.
--
-- Their arguments and columns are declared in pglof/spec/calls.py, and the macros that stand for
-- them here are written by pglof/install/objects/call_macros.py.
--
-- A BEGIN ATOMIC body binds its names when it is created, and so needs no SET search_path. Without
-- a SET clause the planner can inline it. Rows then stream out of each batch, and a column that
-- nobody reads costs little.

CREATE OR REPLACE FUNCTION @public@.lof_scores(@Scores.arguments@)
RETURNS TABLE (@Scores.columns@) LANGUAGE sql STABLE ROWS @long_rows@
BEGIN ATOMIC @Scores.rows@; END;

COMMENT ON FUNCTION @public@.lof_scores IS
'Scores each row of a table or view, most outlying first: SELECT * FROM lof_scores(''sites'', 10).
About 1 is ordinary. Rows that cannot be scored come last, with NULLs.
@options_help@
  top: Return only this many rows.
  query: One SELECT, in place of a source.';

CREATE OR REPLACE FUNCTION @public@.lof_predict_all(@PredictAll.arguments@)
RETURNS TABLE (@PredictAll.columns@) LANGUAGE sql STABLE ROWS @long_rows@
BEGIN ATOMIC @PredictAll.rows@; END;

COMMENT ON FUNCTION @public@.lof_predict_all IS
'Scores each row of candidates as a new point among the rows of source:
SELECT * FROM lof_predict_all(''sites_lof'', ''staging''). Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_neighbors(@Neighbors.arguments@)
RETURNS TABLE (@Neighbors.columns@) LANGUAGE sql STABLE ROWS @long_rows@
BEGIN ATOMIC @Neighbors.rows@; END;

COMMENT ON FUNCTION @public@.lof_neighbors IS
'A row for each source row and each location in its neighbourhood, nearest first:
SELECT * FROM lof_neighbors(''sites'', 10) WHERE id = 42. Takes the options of lof_scores.';
