\i regress/setup.psql
CREATE DOMAIN required AS text NOT NULL;
CREATE TYPE mood AS ENUM ('sad');
CREATE TABLE item (id int PRIMARY KEY, price numeric(6,2), label required, m mood, body text);
SELECT walferry.create_change_set('both');
SELECT walferry.create_change_set('new');
SELECT walferry.create_change_set('old');

-- Old values need the whole row in the WAL, unless only the key is published.
SELECT walferry.create_change_table('both', 'item');
SELECT walferry.create_change_table('old', 'item', '{id}', 'old');
SELECT walferry.create_change_table('new', 'item', capture => 'new');
CREATE TABLE whole (LIKE item INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO whole VALUES (0, 0, 'too early');
DELETE FROM whole;
SELECT walferry.create_change_table('both', 'whole');
CREATE TABLE keyless (id int);
SELECT walferry.create_change_table('new', 'keyless', capture => 'new');

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{item,whole}'::text[] LOOP
        EXECUTE format($sql$
            INSERT INTO %1$I VALUES (1, 1.5, 'a', 'sad', toasted());
            UPDATE %1$I SET price = NULL;
            UPDATE %1$I SET id = 2;
            UPDATE %1$I SET body = NULL;
            UPDATE %1$I SET label = label;
            DELETE FROM %1$I WHERE id = 2;
            TRUNCATE %1$I$sql$, name);
    END LOOP;
END
$$;
INSERT INTO keyless VALUES (1);
DELETE FROM keyless;

-- Values are stored as they were logged, so a renamed label does not get in the way.
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
SELECT name, walferry.capture_changes(name) FROM unnest('{both,new,old}'::text[]) name;
\pset null -
SELECT operation$, rsid$, id, price, label, m, body = toasted(), changed_columns$, missing_columns$
FROM walferry.changes_both_whole ORDER BY cscn$, rsid$;
SELECT operation$, id, price, label, m, body = toasted(), changed_columns$, missing_columns$
FROM walferry.changes_new_item ORDER BY cscn$, rsid$;
SELECT operation$, id, changed_columns$ FROM walferry.changes_old_item ORDER BY cscn$, rsid$;
SELECT operation$, id, missing_columns$ FROM walferry.changes_new_keyless ORDER BY cscn$, rsid$;
SELECT column_name, data_type FROM walferry.published_columns WHERE change_set = 'both';
SELECT walferry.drop_change_set(name) FROM unnest('{both,new,old}'::text[]) name;
