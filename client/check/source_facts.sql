-- What the source and this role allow; the columns are those of Fact in source_server.c.
SELECT current_setting('wal_level'), pg_is_in_recovery(),
current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
current_setting('max_wal_senders')::int, (SELECT count(*) FROM pg_stat_replication),
rolsuper, rolreplication, quote_ident(rolname), current_setting('server_encoding'),
has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()),
current_setting('effective_wal_level', true),
current_setting('rds.logical_replication', true) IS NOT NULL,
nullif(current_setting('idle_replication_slot_timeout', true), '0'),
(SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc WHERE proname IN
 ('pg_create_logical_replication_slot', 'pg_drop_replication_slot')
 AND pronamespace = 'pg_catalog'::regnamespace)
FROM pg_roles WHERE rolname = current_user
