-- A server's standbys; the columns are those of Field in failover.c.
SELECT count(*) > 0 OR EXISTS (SELECT FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
                               WHERE a.datname IS NULL AND r.application_name !~ '^pg_(basebackup|receivewal)$'),
       string_agg(quote_ident(slot_name), ', ' ORDER BY slot_name), current_setting('synchronized_standby_slots', true),
       string_agg(slot_name, ', ' ORDER BY slot_name) FILTER (WHERE active AND xmin IS NULL),
       current_setting('synchronous_standby_names') <> '', current_setting('hot_standby_feedback')::boolean
FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT temporary
