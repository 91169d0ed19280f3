-- A bank.  Each transfer moves money between two accounts, and is the next entry of its teller in a
-- ledger without a key, where a change that is applied twice shows as a second row.

CREATE TABLE accounts (id int PRIMARY KEY, number int NOT NULL, balance int, note text);
CREATE UNIQUE INDEX ON accounts (number);
ALTER TABLE accounts ALTER note SET STORAGE EXTERNAL;
CREATE TABLE tellers (id int PRIMARY KEY, entries int, commits int);
CREATE TABLE ledger (teller int, entry int, debit int, credit int, amount int) PARTITION BY LIST (teller);
CREATE TABLE ledger_first PARTITION OF ledger FOR VALUES IN (0);
CREATE TABLE ledger_rest PARTITION OF ledger DEFAULT;
ALTER TABLE ledger_first REPLICA IDENTITY FULL;
ALTER TABLE ledger_rest REPLICA IDENTITY FULL;

-- How far the script of DDL has got, so that it can go on after a crash.
CREATE TABLE script (id int PRIMARY KEY, step int);

INSERT INTO accounts SELECT g, g, 100, repeat(md5(g::text), CASE g % 100 WHEN 0 THEN 80 ELSE 3 END) FROM generate_series(1, 1000) g;
INSERT INTO tellers SELECT g, 0, 0 FROM generate_series(0, 2) g;
INSERT INTO script VALUES (1, 0);

-- Makes so many transfers among neighbouring accounts.  Locks are taken in one order, so writers do not deadlock.
CREATE FUNCTION transfer(teller int, first int, transfers int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  entry int;
  amount int;
BEGIN
  LOCK tellers, accounts, ledger IN ROW EXCLUSIVE MODE;
  PERFORM FROM accounts WHERE number BETWEEN first AND first + transfers ORDER BY number FOR UPDATE;
  UPDATE tellers SET entries = entries + transfers, commits = commits + 1 WHERE id = teller RETURNING entries - transfers INTO entry;
  FOR debit IN first .. first + transfers - 1 LOOP
    entry := entry + 1;
    amount := 1 + entry % 9;
    UPDATE accounts SET balance = balance - amount WHERE number = debit;
    UPDATE accounts SET balance = balance + amount, id = CASE entry % 7 WHEN 0 THEN -id ELSE id END WHERE number = debit + 1;
    INSERT INTO ledger (teller, entry, debit, credit, amount) VALUES (teller, entry, debit, debit + 1, amount);
  END LOOP;
END $$;

-- Many small transactions at once.
CREATE PROCEDURE rush(teller int, first int) LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 0 .. 119 LOOP
    PERFORM transfer(teller, 1 + (first + 7 * i) % 999, 1);
    COMMIT;
  END LOOP;
END $$;

-- As a check, it makes the target the slower side of the stream.
CREATE FUNCTION slow(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_catalog.pg_sleep(0.001) WHERE $1 % 2 = 0 AND current_setting('cluster_name') = 'target' AND current_query() !~ '^COPY';
  RETURN true;
END $$;
