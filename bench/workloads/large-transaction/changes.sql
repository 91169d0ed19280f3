-- One transaction of 1 GB.
INSERT INTO documents SELECT g, repeat(md5(g::text), 32) FROM generate_series(1, /*scale*/1048576) g;
