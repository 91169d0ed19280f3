-- The initial copy: one large table with three indexes, and 50 small tables.
CREATE TABLE ledger (
  id bigint, account int NOT NULL, at timestamptz NOT NULL, amount numeric(12,2), trace uuid, note text);
INSERT INTO ledger
SELECT g, g * 7919::bigint % 100000, timestamptz '2026-01-01 UTC' + g * interval '1 s',
       g % 100000 / 100.0, md5(g::text)::uuid, 'note ' || md5((-g)::text)
FROM generate_series(1, /*scale*/2000000) g;
ALTER TABLE ledger ADD PRIMARY KEY (id);
CREATE INDEX ON ledger (account, at);
CREATE UNIQUE INDEX ON ledger (trace);
DO $$
BEGIN
  FOR i IN 1..50 LOOP
    EXECUTE format('CREATE TABLE lookup_%s (id int PRIMARY KEY, name text)', i);
    EXECUTE format('INSERT INTO lookup_%s SELECT g, md5(g::text) FROM generate_series(1, 1000) g', i);
  END LOOP;
END $$;
VACUUM ANALYZE;
