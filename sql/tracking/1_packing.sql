-- Reading stored keys and packed tiles in plain SQL.

-- Prints a key the way that the lof_* functions do. The settings that affect printing are pinned,
-- so the function is IMMUTABLE and an index can use it.
CREATE OR REPLACE FUNCTION pglof.key_text(key anyelement) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE @pinned@ AS $$
BEGIN
    RETURN concat(key);
END $$;

-- Reads one of a run of packed numbers, which are counted from 0. The run's first byte says how many
-- bytes each number takes. substr fetches only that much of a long value.
CREATE OR REPLACE FUNCTION pglof.number(data bytea, index bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || lpad(encode(substr(data, 2 + index::integer * get_byte(substr(data, 1, 1), 0),
                                  get_byte(substr(data, 1, 1), 0)), 'hex'), 16, '0'))::bit(64)::bigint;

-- The distance between two stored points of up to three coordinates. It must equal the engine's to
-- the last bit, so it follows pglof/engine/metrics.py operation for operation.
CREATE OR REPLACE FUNCTION pglof.distance(metric text, a float8[], b float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    radius CONSTANT float8 := 6371008.8;
    square float8 := (a[1] - b[1]) * (a[1] - b[1]) + coalesce((a[2] - b[2]) * (a[2] - b[2]), 0)
                   + coalesce((a[3] - b[3]) * (a[3] - b[3]), 0);
    chord float8 := sqrt(square);
    x float8 := square / 4;
BEGIN
    RETURN CASE
        WHEN metric = 'euclidean' THEN chord
        WHEN metric = 'cosine' THEN square / 2
        -- The series adds nothing to so short a chord, and SQL takes its underflow for an error.
        WHEN square < 1e-100 THEN radius * chord
        WHEN square < 0.01 THEN radius * (chord + chord * (
            x * (1 / 6::float8 + x * (3 / 40::float8 + x * (15 / 336::float8
            + x * (105 / 3456::float8 + x * (945 / 42240::float8)))))))
        ELSE 2 * radius * atan2(chord, sqrt(
            (a[1] + b[1]) * (a[1] + b[1]) + (a[2] + b[2]) * (a[2] + b[2])
            + (a[3] + b[3]) * (a[3] + b[3])))
    END;
END $$;
