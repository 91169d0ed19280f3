-- PostgreSQL 18 refuses UNLOGGED on a partitioned table, where it has never had an effect.
CREATE UNLOGGED TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE t_logged PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE UNLOGGED TABLE t_unlogged PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1), (11);
