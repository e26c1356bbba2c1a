-- What stands in for Python on a server without it: each call names the command to run instead.

CREATE OR REPLACE FUNCTION pglof.load_runtime() RETURNS text
LANGUAGE sql STABLE RETURN 'pglof is installed without PL/Python';

CREATE OR REPLACE FUNCTION pglof.read(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given jsonb := pglof.as_text(arguments)::jsonb;
    source text := (given ->> 'source')::oid::regclass;
BEGIN
    IF given ->> 'query' IS NOT NULL THEN
        -- Quoted for a shell.
        source := format($q$--query '%s'$q$, replace(given ->> 'query', $q$'$q$, $q$'"'"'$q$));
    END IF;
    RAISE feature_not_supported USING
        MESSAGE = format('lof_%s needs PL/Python, and pglof is installed here without it', call),
        HINT = format('Run this from a client instead: pglof %s %s',
                      @commands@::jsonb ->> call, source);
END $$;

CREATE OR REPLACE FUNCTION pglof.write(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE sql VOLATILE ROWS 1 SET search_path = pg_catalog, pg_temp
AS 'SELECT * FROM pglof.read(call, arguments)';

-- Nothing is ever packed here: these only let the public functions be defined.
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_float8) RETURNS float8[]
LANGUAGE sql IMMUTABLE RETURN NULL::float8[];
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_int8) RETURNS int8[]
LANGUAGE sql IMMUTABLE RETURN NULL::int8[];
