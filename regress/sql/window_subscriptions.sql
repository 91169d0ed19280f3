\i regress/setup.psql
CREATE TABLE item (id int PRIMARY KEY, qty int, "Odd ""name""" int);
CREATE TABLE other (id int PRIMARY KEY);
SELECT walferry.create_change_set('Shop set');
SELECT walferry.create_change_table('Shop set', t, capture => 'new') FROM unnest('{item,other}'::regclass[]) t;
SELECT walferry.create_subscription(s, 'Shop set') FROM unnest('{fast,slow}'::text[]) s;
SELECT walferry.subscribe('fast', 'item', 'fast_item'), walferry.subscribe('fast', 'other', 't."Fast other"'),
       walferry.subscribe('slow', 'item', 'slow_item', '{qty}');
SELECT walferry.activate_subscription(s) FROM unnest('{fast,slow}'::text[]) s;
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'fast_item'::regclass ORDER BY attnum;
CREATE VIEW state AS SELECT name, window_rows, backlog_rows FROM walferry.subscriptions ORDER BY 1;

BEGIN;
INSERT INTO item VALUES (1, 10, 7);
INSERT INTO other VALUES (1);
SELECT pg_current_xact_id() AS writer \gset
COMMIT;
SELECT count(*) FROM fast_item;
SELECT walferry.extend_window('fast');
SELECT i.rsid$, o.rsid$, i.cscn$ = o.cscn$, i.xid$::text = :'writer', i.commit_timestamp$ BETWEEN now() - interval '1 hour' AND now()
FROM fast_item i, "Fast other" o;

-- A window stays as it is until its own subscription extends it.
INSERT INTO item VALUES (2, 20);
SELECT walferry.extend_window('slow');
SELECT id, qty, "Odd ""name""" FROM fast_item;
TABLE state;

-- Purge frees only what both have passed.
SELECT walferry.purge_window('slow');
SELECT count(*) FROM slow_item;
SELECT walferry.purge('Shop set');
SELECT walferry.purge_window('fast');
SELECT walferry.purge('Shop set');
SELECT name, enabled, tables, stored_rows, subscriptions, wal_at_risk FROM walferry.change_sets;

-- A rollback takes nothing away, even after two extensions and a purge. Nor is a transaction's
-- own work in its window, and an asynchronous commit is.
SET synchronous_commit = off;
INSERT INTO item VALUES (3, 30);
BEGIN;
INSERT INTO item VALUES (99, 99);
SELECT walferry.extend_window('fast');
SELECT walferry.extend_window('fast');
SELECT walferry.purge_window('fast');
SELECT walferry.purge('Shop set');
ROLLBACK;
BEGIN;
INSERT INTO item VALUES (4, 40);
SELECT walferry.extend_window('fast');
COMMIT;
SELECT walferry.extend_window('fast');
SELECT id FROM fast_item ORDER BY cscn$;

-- Disabling pauses capture and loses nothing.
SELECT walferry.purge_window('fast'), walferry.alter_change_set('Shop set', false);
INSERT INTO item VALUES (5, 50);
SELECT walferry.extend_window('fast');
SELECT walferry.purge_window('fast'), walferry.purge('Shop set');
SELECT walferry.alter_change_set('Shop set', true);
SELECT walferry.extend_window('fast');
SELECT id FROM fast_item;

-- A new subscription starts at the oldest change that is left.
SELECT walferry.create_subscription('late', 'Shop set'), walferry.subscribe('late', 'item', 'late_item');
SELECT walferry.activate_subscription('late'), walferry.extend_window('late');
SELECT id FROM late_item ORDER BY cscn$;
TABLE state;

-- The slot follows what is stored.
SELECT captured_lsn AS stored FROM walferry.change_sets \gset
SELECT walferry.extend_window('late');
SELECT confirmed_lsn = :'stored' FROM walferry.slots JOIN walferry.change_sets USING (slot_name);

SELECT walferry.drop_subscription('late');
SELECT to_regclass('late_item');
SELECT walferry.drop_change_table('Shop set', 'other');
SELECT walferry.drop_change_table('Shop set', 'other', force => true);
SELECT walferry.drop_change_set('Shop set');
SELECT walferry.drop_change_set('Shop set', force => true);
SELECT (SELECT count(*) FROM walferry.slots WHERE slot_name <> 'regress'), (SELECT count(*) FROM state),
       (SELECT count(*) FROM pg_class WHERE relname ~ '^(changes_|fast_|slow_)');
