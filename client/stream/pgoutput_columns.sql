-- For each column of the table $1 that pgoutput has sent, with the names $2, types $3 and
-- modifiers $4: its type, whether it is generated, whether it is in the primary key, the LSN up
-- to which that key may not have held, and its number if that can be known.
--
-- The catalog shows today, the stream may be far behind, and transaction IDs do not tell the order
-- of commits. A key held for all that the slot $5 can still send if it was made with its table, or
-- by a transaction that is older than the slot's horizon. Any other is known only to hold from now.
WITH key AS (
  SELECT k.conkey,
         k.xmin = (SELECT t.xmin FROM pg_class c JOIN pg_type t ON t.oid = c.reltype
                   WHERE c.oid = $1 AND t.xmin = c.xmin)
         OR age(k.xmin) NOT BETWEEN 0 AND (SELECT age(catalog_xmin) FROM pg_replication_slots
                                           WHERE slot_name = $5) AS settled
  FROM pg_constraint k JOIN pg_index i ON i.indexrelid = k.conindid
  WHERE k.conrelid = $1 AND k.contype = 'p' AND i.indisvalid AND i.indimmediate
    AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY (k.conkey)
                    AND attname <> ALL ($2::name[]))),
-- pgoutput sends no numbers, but it sends columns in their order. So unless one has been dropped
-- since the slot's horizon, they are the first that the table has today. One that has ceased to be
-- generated would shift the rest, which puts a name that was sent past the last place.
today AS (
  SELECT attnum, attname, row_number() OVER (ORDER BY attnum) AS place FROM pg_attribute
  WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    AND (attgenerated = '' OR attgenerated = 's' AND current_setting('server_version_num')::integer >= 180000)),
sent (numbers) AS (
  SELECT array_agg(attnum ORDER BY attnum) FROM today
  HAVING NOT bool_or(place > cardinality($2::name[]) AND attname = ANY ($2::name[]))
     AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attisdropped
                     AND age(xmin) BETWEEN 0 AND (SELECT age(catalog_xmin) FROM pg_replication_slots WHERE slot_name = $5)))
SELECT format_type(c.type, c.modifier), a.attgenerated <> '',
       EXISTS (SELECT FROM key WHERE a.attnum = ANY (conkey)),
       (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END
        FROM key WHERE settled IS NOT TRUE),
       (SELECT numbers[c.n] FROM sent)
FROM unnest($2::name[], $3::oid[], $4::integer[]) WITH ORDINALITY c (name, type, modifier, n)
LEFT JOIN pg_attribute a ON a.attrelid = $1 AND a.attname = c.name
ORDER BY c.n
