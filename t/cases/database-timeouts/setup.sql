-- Very short statement and idle timeouts set as database defaults; sessions must turn them off.
CREATE TABLE samples (id int PRIMARY KEY, v text);
INSERT INTO samples SELECT g, md5(g::text) FROM generate_series(1, 40000) g;
DO $$ DECLARE s text; BEGIN
  FOREACH s IN ARRAY ARRAY['statement_timeout = 20', 'lock_timeout = 20', 'idle_in_transaction_session_timeout = 20', 'idle_session_timeout = 500'] LOOP
    CONTINUE WHEN current_setting(split_part(s, ' ', 1), true) IS NULL;  -- 13 has no idle_session_timeout
    EXECUTE format('ALTER DATABASE %I SET %s', current_database(), s);
  END LOOP;
END $$;
