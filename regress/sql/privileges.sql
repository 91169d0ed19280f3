\i regress/setup.psql
SELECT walferry.format_version();

-- Nothing is open to PUBLIC.
SELECT oid::regprocedure FROM pg_proc
WHERE pronamespace = 'walferry'::regnamespace AND has_function_privilege('public', oid, 'EXECUTE');
SELECT oid::regclass FROM pg_class
WHERE relnamespace = 'walferry'::regnamespace AND relkind IN ('r', 'v')
  AND has_table_privilege('public', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE');

-- Whatever runs with its owner's rights pins its search_path.
SELECT oid::regprocedure FROM pg_proc
WHERE pronamespace = 'walferry'::regnamespace AND prosecdef
  AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE setting ~ '^search_path=.*pg_temp$');

-- A grant does not stand in for REPLICATION.
CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA walferry TO regress_reader;
GRANT EXECUTE ON FUNCTION walferry.peek_changes TO regress_reader;
SET ROLE regress_reader;
\set VERBOSITY sqlstate
SELECT count(*) FROM walferry.peek_changes('regress');
RESET ROLE;
ALTER ROLE regress_reader REPLICATION;
SET ROLE regress_reader;
SELECT count(*) FROM walferry.peek_changes('regress');
RESET ROLE;
DROP OWNED BY regress_reader;
DROP ROLE regress_reader;
