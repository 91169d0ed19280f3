SET statement_timeout = 0;
SET lock_timeout = 0;
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
UPDATE samples SET v = 'first' WHERE id <= 5000;
SELECT pg_sleep(0.7);
DELETE FROM samples WHERE id % 1000 = 0;
