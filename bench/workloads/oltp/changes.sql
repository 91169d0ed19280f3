-- 100,000 transactions, 400,000 row changes.
SET synchronous_commit = off;
DO $$
DECLARE a int; t int; b int; d int;
BEGIN
  PERFORM setseed(0.1);
  FOR i IN 1 .. /*scale*/100000 LOOP
    a := 1 + floor(random() * /*scale*/500000);
    t := 1 + floor(random() * 50);
    b := 1 + floor(random() * 5);
    d := floor(random() * 10001) - 5000;
    UPDATE accounts SET balance = balance + d WHERE id = a;
    UPDATE tellers SET balance = balance + d WHERE id = t;
    UPDATE branches SET balance = balance + d WHERE id = b;
    INSERT INTO history VALUES (t, b, a, d, now());
    COMMIT;
  END LOOP;
END $$;
