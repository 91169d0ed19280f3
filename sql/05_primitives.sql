
-- What SQL alone cannot do. See plugin/sql_functions.c.

CREATE FUNCTION walferry.caller() RETURNS regrole
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'walferry_caller';

CREATE FUNCTION walferry.flush_wal() RETURNS pg_lsn
LANGUAGE c AS 'MODULE_PATHNAME', 'walferry_flush_wal';
