-- Scattered updates that touch no row twice, so folding changes by key gains nothing.
CREATE TABLE orders (
  id bigint PRIMARY KEY, customer int NOT NULL, status text NOT NULL,
  total numeric(12,2), changed timestamptz NOT NULL, note text);
INSERT INTO orders
SELECT g, g % 50000, 'new', g % 100000 / 100.0, '2026-01-01 UTC', 'note ' || md5(g::text)
FROM generate_series(0, /*scale*/500000 - 1) g;
CREATE INDEX ON orders (customer);
