
-- What only a fresh install does. An update script leaves this file out.

DO $$
DECLARE
    names text;
    is_read boolean;
BEGIN
    EXECUTE walferry.publications_query('walferry') INTO names, is_read;
    IF names IS NOT NULL THEN
        RAISE WARNING 'publication % now includes the tables of schema walferry', names
            USING DETAIL = 'A subscriber that lacks them cannot refresh its subscription.',
                  HINT = 'Have the publication list its tables, or create the extension on each subscriber too.';
    END IF;
END
$$;

-- The SECURITY DEFINER functions trust these tables, so default privileges must not open them to writes.
DO $$
BEGIN
    PERFORM walferry.revoke_default_privileges(oid, ARRAY(SELECT grantee FROM aclexplode(relacl)))
    FROM pg_class WHERE relnamespace = 'walferry'::regnamespace AND relkind IN ('r', 'v') AND relname !~ '^(key_log_|recorder_|ddl_records$)';
END
$$;

-- Last, so that it covers every function: nothing is executable until it is granted.
REVOKE EXECUTE ON ALL ROUTINES IN SCHEMA walferry FROM PUBLIC;
