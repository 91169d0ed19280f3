\i regress/setup.psql
CREATE TABLE parent (id serial PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent);
TRUNCATE child;
TRUNCATE parent RESTART IDENTITY CASCADE;
SELECT stream();
SELECT stream('include-tables', 'parent');
SELECT stream('format', 'compact');
