-- The data-quality gate.

CREATE OR REPLACE FUNCTION @public@.lof_check(@Check.arguments@)
RETURNS TABLE (@Check.columns@) LANGUAGE sql STABLE ROWS @long_rows@
BEGIN ATOMIC @Check.rows@; END;

COMMENT ON FUNCTION @public@.lof_check IS
'The rows that fail a data-quality check, each with its problem and a hint:
SELECT * FROM lof_check(''staging'', baseline => ''sites_lof''). threshold defaults to 10 here.
baseline is a trusted relation to score against; ignore lists problems to leave out. regions are the
columns that say where a row belongs, coarsest first (found by name; ''{}'' for none). accepted is a
relation of reviewed rows, which pass. repair is (latitude, longitude) where one is named.
With time_column, the rows are fixes of moving things, one to each value of partition_by, and a step
faster than max_speed (metres a second; found) is a jump. Takes the options of lof_scores.';

-- lof_check with one more column, which casts to the source's row type. dbt stores its failures so.
CREATE OR REPLACE FUNCTION pglof.check_rows(@CheckRows.arguments@)
RETURNS TABLE (@CheckRows.columns@) LANGUAGE sql STABLE ROWS @long_rows@
BEGIN ATOMIC @CheckRows.rows@; END;

CREATE OR REPLACE FUNCTION @public@.lof_assert(@Assert.arguments@) RETURNS void
-- It is VOLATILE, so that the planner neither drops the call nor makes it early.
LANGUAGE sql VOLATILE
BEGIN ATOMIC SELECT @Assert.answer@; END;

COMMENT ON FUNCTION @public@.lof_assert IS
'Raises check_violation if more than max_failures rows fail lof_check, whose arguments it takes:
SELECT lof_assert(''staging'', baseline => ''sites_lof'').';
