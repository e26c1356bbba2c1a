-- Texts and JSON cross between SQL and Python whole, whatever the encoding of the database.

-- In a SQL_ASCII database a text is any bytes, but PL/Python takes and gives only UTF-8. To cross,
-- a value is widened: each byte of its text becomes the letter of that number.
CREATE OR REPLACE FUNCTION pglof.widened(value anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(convert(convert_to(value::text, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'SQL_ASCII');
END $$;

CREATE OR REPLACE FUNCTION pglof.narrowed(value anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(convert(convert_to(value::text, 'SQL_ASCII'), 'UTF8', 'LATIN1'), 'SQL_ASCII');
END $$;

-- Python's texts, as bytes, are UTF-8; or under SQL_ASCII, whatever bytes the database holds.
CREATE OR REPLACE FUNCTION pglof.python_encoding() RETURNS name
LANGUAGE sql STABLE
RETURN CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name;

CREATE OR REPLACE FUNCTION pglof.as_bytes(arguments jsonb) RETURNS bytea
LANGUAGE sql STABLE RETURN convert_to(arguments::text, pglof.python_encoding());

CREATE OR REPLACE FUNCTION pglof.as_text(bytes bytea) RETURNS text
LANGUAGE sql STABLE RETURN convert_from(bytes, pglof.python_encoding());

CREATE OR REPLACE FUNCTION pglof.as_json(value anyelement) RETURNS jsonb
LANGUAGE sql STABLE STRICT SET extra_float_digits = 3 SET search_path = pg_catalog, pg_temp
AS 'SELECT pg_catalog.to_jsonb($1)';
