\i regress/setup.psql
CREATE TABLE card (id int PRIMARY KEY, secret text, holder text, secret2 text) PARTITION BY RANGE (id);
CREATE TABLE card_1 PARTITION OF card DEFAULT;
ALTER TABLE card_1 REPLICA IDENTITY FULL;
BEGIN;
INSERT INTO card VALUES (1, toasted(), 'Ann', 'hidden');
UPDATE card SET holder = 'Bo';
DELETE FROM card;
COMMIT;
SELECT stream('exclude-columns', 't.card.secret*');
SELECT stream('exclude-columns', 'card_1.secret, *.*.secret2', 'format', 'compact');
SELECT stream('exclude-columns', 't.card.id');
SELECT stream('exclude-columns', 't.card.id', 'exclude-tables', 'card');
