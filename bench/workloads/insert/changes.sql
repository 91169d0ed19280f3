-- 5,000 transactions of 100 rows, 500,000 row changes.
SET synchronous_commit = off;
DO $$
BEGIN
  FOR i IN 0 .. /*scale*/5000 - 1 LOOP
    INSERT INTO events
    SELECT g, g % 5000, timestamptz '2026-01-01 UTC' + g * interval '137 ms', 'kind-' || g % 17,
           g % 100000 / 100.0, g % 3 = 0, md5(g::text)::uuid, 'note ' || md5((-g)::text)
    FROM generate_series(i * 100 + 1, i * 100 + 100) g;
    COMMIT;
  END LOOP;
END $$;
