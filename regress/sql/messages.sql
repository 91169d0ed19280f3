\i regress/setup.psql
SELECT FROM pg_logical_emit_message(false, 'outside', 'a "note"');
SELECT FROM pg_logical_emit_message(true, 'zero byte', '\x610062'::bytea);
SELECT FROM pg_logical_emit_message(true, 'not text', '\xff'::bytea);
SELECT FROM pg_logical_emit_message(true, '', '');
BEGIN;
SELECT FROM pg_logical_emit_message(true, 'rolled back', 'x');
ROLLBACK;
CREATE TABLE flush_the_wal ();
SELECT stream();
SELECT stream('messages', 'on');
