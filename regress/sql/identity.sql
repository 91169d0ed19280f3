\i regress/setup.psql
CREATE TABLE composite (a int, note text, b text, PRIMARY KEY (b, a) INCLUDE (note));
CREATE TABLE by_index (id int PRIMARY KEY, code text NOT NULL);
CREATE UNIQUE INDEX by_index_code ON by_index (code);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_code;
CREATE TABLE full_keyed (id int PRIMARY KEY, v text);
ALTER TABLE full_keyed REPLICA IDENTITY FULL;
CREATE TABLE full_keyless (id int, v text);
ALTER TABLE full_keyless REPLICA IDENTITY FULL;
CREATE TABLE full_deferrable (id int PRIMARY KEY DEFERRABLE, v text);
ALTER TABLE full_deferrable REPLICA IDENTITY FULL;
CREATE TABLE keyless (id int, v text);
CREATE TABLE only_deferrable (id int PRIMARY KEY DEFERRABLE, v text);
CREATE TABLE no_identity (id int PRIMARY KEY, v text);
ALTER TABLE no_identity REPLICA IDENTITY NOTHING;

SELECT table_name, identity, key_columns, identifies_rows FROM walferry.replica_identities
WHERE schema_name = 't' ORDER BY 1;

BEGIN;
INSERT INTO composite VALUES (1, 'n', 'b');
UPDATE composite SET note = 'm';
UPDATE composite SET a = 2;
DELETE FROM composite;
INSERT INTO by_index VALUES (1, 'x');
UPDATE by_index SET id = 2;
UPDATE by_index SET code = 'y';
DELETE FROM by_index;
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{full_keyed,full_keyless,full_deferrable,keyless,only_deferrable,no_identity}'::text[] LOOP
        EXECUTE format('INSERT INTO %1$I VALUES (1); UPDATE %1$I SET id = 2; DELETE FROM %1$I', name);
    END LOOP;
END
$$;
COMMIT;
SELECT stream();
