\i regress/setup.psql
CREATE TABLE item (made text);
SELECT FROM pg_replication_origin_create('regress_origin');
INSERT INTO item VALUES ('here');
SELECT FROM pg_replication_origin_session_setup('regress_origin');
INSERT INTO item VALUES ('elsewhere');
SELECT FROM pg_replication_origin_session_reset();
SELECT changes();
SELECT stream('origin', 'none');
SELECT FROM pg_replication_origin_drop('regress_origin');
