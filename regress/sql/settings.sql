\i regress/setup.psql
CREATE TYPE pair AS (at timestamptz, f float8);
CREATE TABLE reading (day date, at timestamptz, span interval, f float8, bytes bytea, price money, rel regclass,
                      days date[], blobs bytea[], p pair);
INSERT INTO reading VALUES ('2026-01-02', '2026-01-02 03:04:05.678+00', '1 year 2 days 3 seconds', 0.1::float8 + 0.2,
    'ab', 1234.5, 'reading', '{2026-01-02}', '{ab}', ('2026-01-02 03:04:05+00', 0.1::float8 + 0.2));
INSERT INTO reading SELECT * FROM reading;
CREATE TABLE usual AS SELECT stream();

SET DateStyle = 'German';
SET IntervalStyle = 'iso_8601';
SET TimeZone = 'Asia/Kathmandu';
SET extra_float_digits = -3;
SET bytea_output = 'escape';
SET quote_all_identifiers = on;
CREATE VIEW mine AS
SELECT string_agg(setting, ' | ' ORDER BY name) FROM pg_settings
WHERE name IN ('DateStyle', 'IntervalStyle', 'TimeZone', 'extra_float_digits', 'bytea_output',
               'quote_all_identifiers', 'search_path');

BEGIN;
SELECT stream('include-tables', 'reading');
SELECT ARRAY(SELECT stream('include-tables', 'reading')) = ARRAY(TABLE usual) AS same;
TABLE mine;
COMMIT;

-- The settings also come back after an error that is raised while they are pinned.
CREATE TABLE keyed (id int PRIMARY KEY);
INSERT INTO keyed VALUES (1);
DO $$
BEGIN
    PERFORM stream('exclude-columns', 'keyed.id');
EXCEPTION WHEN invalid_parameter_value THEN
    RAISE NOTICE '%', (TABLE mine);
END
$$;
