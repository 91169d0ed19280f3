-- 30,000 transactions of 10 rows, 300,000 row changes.
SET synchronous_commit = off;
DO $$
BEGIN
  FOR i IN 0 .. /*scale*/30000 - 1 LOOP
    UPDATE orders SET status = 'paid', total = total + 1, changed = now()
    WHERE id = ANY (ARRAY(SELECT (i * 10 + g) * 7919::bigint % /*scale*/500000 FROM generate_series(0, 9) g));
    COMMIT;
  END LOOP;
END $$;
