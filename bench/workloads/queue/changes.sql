-- 300,000 transactions of one row change each.
SET synchronous_commit = off;
SET enable_seqscan = off;
DO $$
BEGIN
  FOR i IN 1 .. /*scale*/100000 + 200 LOOP
    IF i <= /*scale*/100000 + 100 THEN
      INSERT INTO jobs VALUES (i, 'ready', now(), jsonb_build_object('n', i, 'to', md5(i::text)));
      COMMIT;
    END IF;
    UPDATE jobs SET state = 'running' WHERE id = i - 100 AND id <= /*scale*/100000;
    COMMIT;
    DELETE FROM jobs WHERE id = i - 300;
    COMMIT;
  END LOOP;
END $$;
