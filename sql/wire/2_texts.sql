-- Passing text and JSON between SQL and Python without loss, in a database of any encoding.

-- In a SQL_ASCII database, text can hold any bytes, but PL/Python accepts and returns only UTF-8.
-- So a value is widened before it crosses: each byte becomes the character with that code point.
-- pglof.narrowed reverses this.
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

-- The encoding of the text that Python sends and receives as bytes. It is UTF-8, except in a
-- SQL_ASCII database, where the bytes pass unconverted.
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
