-- Reading stored keys and packed tiles in plain SQL.

-- A key as the calls print it, whatever the session's settings, so that it can be indexed.
CREATE OR REPLACE FUNCTION pglof.key_text(key anyelement) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE @pinned@ AS $$
BEGIN
    RETURN concat(key);
END $$;

-- A tile is big-endian 8-byte words, counted from 0.
CREATE OR REPLACE FUNCTION pglof.word(data bytea, index bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || encode(substr(data, index::integer * 8 + 1, 8), 'hex'))::bit(64)::bigint;

-- The float with these bits, exactly. It must be zero, or positive and normal, as a distance is.
CREATE OR REPLACE FUNCTION pglof.bits_to_float(bits bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE bits WHEN 0 THEN 0 ELSE
    ((bits & 4503599627370495) + 4503599627370496)::float8 * 2::float8 ^ ((bits >> 52) - 1075) END;
