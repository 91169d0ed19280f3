
-- For change windows and key logs, which both make columns like those of another table.

CREATE FUNCTION walferry.base_type(INOUT type oid, INOUT typmod integer, OUT not_null boolean)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE chain (type, typmod, not_null, depth) AS (
        SELECT $1, $2, false, 0
        UNION ALL
        SELECT t.typbasetype, t.typtypmod, c.not_null OR t.typnotnull, c.depth + 1
        FROM chain c JOIN pg_type t ON t.oid = c.type AND t.typtype = 'd')
    SELECT type, typmod, not_null FROM chain ORDER BY depth DESC LIMIT 1
$$;

CREATE FUNCTION walferry.collate_clause(collation_oid oid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN collation_oid <> 0 THEN ' COLLATE ' || collation_oid::regcollation ELSE '' END
$$;
