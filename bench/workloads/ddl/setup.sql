-- A table of 300 columns, one of 3, and one of 400 partitions.
SELECT format('CREATE TABLE wide (%s)', string_agg(format('c%s int', g), ', ')) FROM generate_series(1, 300) g \gexec
CREATE TABLE narrow (c1 int, c2 int, c3 int);
CREATE TABLE parted (id int PRIMARY KEY, word text) PARTITION BY LIST (id);
SELECT format('CREATE TABLE part%s PARTITION OF parted FOR VALUES IN (%1$s)', g) FROM generate_series(1, 400) g \gexec
VACUUM ANALYZE;
