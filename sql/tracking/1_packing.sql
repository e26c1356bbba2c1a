-- Reading stored keys and packed tiles in plain SQL.

-- Prints a key the way that the lof_* functions do. The settings that affect printing are pinned,
-- so the function is IMMUTABLE and an index can use it.
CREATE OR REPLACE FUNCTION pglof.key_text(key anyelement) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE @pinned@ AS $$
BEGIN
    RETURN concat(key);
END $$;

-- Reads one word of a tile's part. Words are big-endian, 8 bytes long, and counted from 0.
CREATE OR REPLACE FUNCTION pglof.word(data bytea, index bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || encode(substr(data, index::integer * 8 + 1, 8), 'hex'))::bit(64)::bigint;

-- Returns the float8 that has exactly these bits. The value must be zero, or positive and normal,
-- as every distance is.
--
-- 4503599627370495 is 2^52 - 1, which selects the fraction, and 2^52 is the implied leading bit.
-- 1075 is the exponent's bias of 1023 plus the fraction's 52 bits.
CREATE OR REPLACE FUNCTION pglof.bits_to_float(bits bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE bits WHEN 0 THEN 0 ELSE
    ((bits & 4503599627370495) + 4503599627370496)::float8 * 2::float8 ^ ((bits >> 52) - 1075) END;
