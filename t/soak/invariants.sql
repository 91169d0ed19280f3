-- What holds in every state of the bank.  It follows a query named "status", and leaves out
-- an invariant while that names one of its tables as being copied.
ready AS (
  SELECT split_part(t ->> 'table', '_', 1) AS name FROM status, json_array_elements(json -> 'tables') t
  GROUP BY 1 HAVING count(*) FILTER (WHERE t ->> 'status' = 'ready') = greatest(count(*), max((t ->> 'table' ~ '^ledger')::int * 2))),
entries AS (
  SELECT teller AS id, count(*), count(DISTINCT entry) AS different, max(entry) AS last FROM ledger GROUP BY 1),
moved AS (
  SELECT number, sum(change) FROM ledger, LATERAL (VALUES (debit, -amount), (credit, amount)) v (number, change) GROUP BY 1),
invariant (name, tables, holds) AS (VALUES
  ('the total is constant', '{accounts}'::text[],
    (SELECT count(*) = 1000 AND sum(balance) = 100 * 1000 FROM accounts)),
  ('the ledger has each entry once', '{ledger}',
    NOT EXISTS (SELECT FROM entries WHERE count <> last OR different <> last)),
  ('the tellers agree with the ledger', '{ledger,tellers}',
    (SELECT count(*) = 3 AND bool_and(t.entries = coalesce(e.count, 0)) FROM tellers t FULL JOIN entries e USING (id))),
  ('the balances agree with the ledger', '{ledger,accounts}',
    NOT EXISTS (SELECT FROM accounts FULL JOIN moved USING (number) WHERE balance IS DISTINCT FROM 100 + coalesce(sum, 0))))
SELECT CASE WHEN bool_and(holds IS TRUE) THEN 'held'
  ELSE concat('broken at ', (SELECT json ->> 'position' FROM status), ': ', string_agg(name, ', ') FILTER (WHERE holds IS NOT TRUE)) END
FROM invariant WHERE tables <@ ARRAY(TABLE ready) HAVING count(*) > 0
