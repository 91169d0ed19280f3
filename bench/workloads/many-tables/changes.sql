-- For each table, a transaction with an insert, an update and a delete.
SET synchronous_commit = off;
DO $$
BEGIN
  FOR i IN 1 .. /*scale*/10000 LOOP
    EXECUTE format('INSERT INTO tenant_%s VALUES (11, 0, ''new'')', i);
    EXECUTE format('UPDATE tenant_%s SET n = 1 WHERE id = 1', i);
    EXECUTE format('DELETE FROM tenant_%s WHERE id = 2', i);
    COMMIT;
  END LOOP;
END $$;
