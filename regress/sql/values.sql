\i regress/setup.psql
CREATE DOMAIN quantity AS int;
CREATE TYPE mood AS ENUM ('so "so"');
CREATE TABLE numbers (s smallint, i int, b bigint, r real, d float8, n numeric, q quantity, ok boolean);
INSERT INTO numbers VALUES
    (-32768, -2147483648, -9223372036854775808, '-0', '1e-320', 1.500, 7, true),
    (32767, 2147483647, 9223372036854775807, 3.4e38, 0.1::float8 + 0.2, 123456789012345678901234567890.000000000000000000001, 0, false),
    (0, 0, 0, 'NaN', '-Infinity', 'NaN', NULL, NULL),
    (1, 1, 1, 'Infinity', 'NaN', -0.001, -1, NULL);
SELECT changes();
SELECT changes('numbers-as-strings', 'on');
CALL consume();

CREATE TABLE "a ""table""" ("a\b" text, c char(3), j json, jb jsonb, bytes bytea, m mood, a int[], o oid);
INSERT INTO "a ""table""" VALUES
    (E'"\\/\b\f\n\r\t\x01\x1f\x7f é€😀', 'x', '{"a": 1.0,  "a": "\n"}', '{"a": 1.0}', '\x00ff', 'so "so"', '[0:1]={1,NULL}', 1);
SELECT replace(changes(), chr(127), '<DEL>');
CALL consume();

-- Each type that the plugin prints by itself must come out as its output function has it.
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SELECT setseed(0.5);
CREATE TABLE sample (id int, s smallint, b bigint, r real, d float8, ok boolean, u uuid, bytes bytea,
                     day date, ts timestamp, tz timestamptz, txt text, v varchar, c char(9));
INSERT INTO sample
SELECT g, x * 32767, x * 10::numeric ^ (g % 19), x * 10 ^ (g % 70 - 35), x * 10 ^ (g % 600 - 300), x > 0,
       md5(g::text)::uuid, substr(sha256(g::text::bytea), 1, g % 33), ts, ts, ts, txt, txt, left(txt, 9)
FROM (SELECT g, random() * 2 - 1 AS x, timestamp '4000-01-01 BC' + random() * interval '15000 years' AS ts,
             (SELECT coalesce(string_agg(CASE WHEN random() < 0.8 THEN 'a'
                                              ELSE chr(1 + (random() ^ 4 * 2000)::int) END, ''), '')
              FROM generate_series(1, g % 40)) AS txt
      FROM generate_series(1, 2000) g) s;
INSERT INTO sample (id, day, ts, tz) VALUES
    (-1, 'infinity', 'infinity', 'infinity'), (-2, '-infinity', '-infinity', '-infinity'),
    (-3, '4714-11-24 BC', '4714-11-24 BC', '4714-11-24 BC'),
    (-4, '5874897-12-31', '294276-12-31 23:59:59.999999', '294276-12-31 23:59:59.999999');
WITH decoded AS (
    SELECT ARRAY(SELECT coalesce(json_array_elements_text, '') FROM json_array_elements_text(record -> 2)) AS row
    FROM pg_logical_slot_peek_changes('regress', NULL, NULL, 'format', 'compact'),
         json_array_elements(data::json) record
    WHERE record ->> 0 = 'I')
SELECT count(*), count(*) FILTER (WHERE row <> ARRAY[
    concat(id), concat(s), concat(b), concat(r), concat(d), concat(ok), concat(u), concat(bytes),
    concat(day), concat(ts), concat(tz), concat(txt), concat(v), concat(c)]) AS different
FROM decoded JOIN sample ON id = row[1]::int;
