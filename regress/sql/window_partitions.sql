\i regress/setup.psql
CREATE TABLE event (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low (n int, id int NOT NULL);
ALTER TABLE event ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
SELECT walferry.create_change_set('s');
ALTER TABLE event REPLICA IDENTITY FULL;
SELECT walferry.create_change_table('s', 'event');
SELECT walferry.create_change_table('s', t, capture => 'new') FROM unnest('{event,low}'::regclass[]) t;

CREATE TABLE high PARTITION OF event DEFAULT;
INSERT INTO event VALUES (1, 100), (11, 111);
UPDATE event SET id = 12 WHERE id = 1;
TRUNCATE low;
TRUNCATE event;
SELECT walferry.capture_changes('s');
SELECT operation$, id, n FROM walferry.changes_s_event ORDER BY cscn$, rsid$;
SELECT operation$, id, n FROM walferry.changes_s_low ORDER BY cscn$, rsid$;
ALTER TABLE high SET UNLOGGED;
SELECT walferry.capture_changes('s');
SELECT walferry.drop_change_set('s');
