-- NaN, infinities and negative zero as values and as keys.
CREATE TABLE ratios (id int PRIMARY KEY, r real, d float8, n numeric);
CREATE TABLE bounds (k float8 PRIMARY KEY, label text);
-- numeric has infinities from 14 on.
SELECT CASE WHEN current_setting('server_version_num')::int >= 140000 THEN '-Infinity' ELSE 'NaN' END AS lowest \gset
INSERT INTO ratios VALUES (1, 'NaN', 'Infinity', :'lowest'), (2, 1, 1, 1);
INSERT INTO bounds VALUES ('NaN', 'a'), ('Infinity', 'b'), (0, 'c');
