-- 10,000 small tables.
SET synchronous_commit = off;
DO $$
BEGIN
  FOR i IN 1 .. /*scale*/10000 LOOP
    EXECUTE format('CREATE TABLE tenant_%s (id int PRIMARY KEY, n int, name varchar(40))', i);
    EXECUTE format('INSERT INTO tenant_%s SELECT g, 0, md5(g::text) FROM generate_series(1, 10) g', i);
    COMMIT;
  END LOOP;
END $$;
