-- The table of the change-window and key-log rows, which fill it themselves.
CREATE TABLE orders (id bigint PRIMARY KEY, customer int, amount numeric(10,2), placed timestamptz, note text);
CREATE FUNCTION new_orders(first bigint, count bigint) RETURNS SETOF orders LANGUAGE sql AS $$
    SELECT g, (g % 5000)::int, (g % 100000 / 100.0)::numeric(10,2), now(), md5(g::text)
    FROM generate_series(first, first + count - 1) g
$$;
