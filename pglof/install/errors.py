"""Put psycopg's errors into a form that is short and safe to print."""

import psycopg

from pglof.spec.errors import LofError

_CONNECTION_HINT = "Check --dsn, or PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD."


def explain(error: psycopg.Error) -> LofError:
    sent = error.diag
    if sent.sqlstate and sent.message_primary:
        return LofError(sent.message_primary, sent.message_hint, sent.sqlstate, sent.message_detail)
    message = str(error).strip().partition("\n")[0]
    is_connection = isinstance(error, psycopg.OperationalError)
    return LofError(message, hint=_CONNECTION_HINT if is_connection else None)
