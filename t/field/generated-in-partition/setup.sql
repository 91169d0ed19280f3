-- From PostgreSQL 16 on, a partition's column is generated only if its parent's is.
CREATE TABLE t (id int PRIMARY KEY, twice int) PARTITION BY RANGE (id);
CREATE TABLE t_low (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED);
ALTER TABLE t ATTACH PARTITION t_low FOR VALUES FROM (0) TO (10);
INSERT INTO t_low VALUES (1);
