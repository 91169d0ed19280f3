\i regress/setup.psql
CREATE TABLE doc (id int PRIMARY KEY, rev int, body text);
CREATE TABLE doc_full (rev int, body text);
ALTER TABLE doc_full REPLICA IDENTITY FULL;
CREATE TABLE long_key (id text PRIMARY KEY, rev int);
ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;

INSERT INTO doc VALUES (1, 0, toasted());
UPDATE doc SET rev = 1;
UPDATE doc SET body = NULL;
UPDATE doc SET body = repeat('squeezed', 1000);
INSERT INTO doc_full VALUES (0, toasted());
UPDATE doc_full SET rev = 1;
DELETE FROM doc_full;
INSERT INTO long_key VALUES (left(toasted(), 2500), 0);
UPDATE long_key SET rev = 1;

CREATE FUNCTION shorten(m text) RETURNS text LANGUAGE sql AS $$
    SELECT replace(replace(replace(m, toasted(), '<toasted>'), left(toasted(), 2500), '<long key>'),
                   repeat('squeezed', 1000), '<compressed>')
$$;
SELECT shorten(changes());
SELECT shorten(stream('format', 'compact'));
