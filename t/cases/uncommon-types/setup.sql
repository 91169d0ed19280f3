-- Less common built-in and contrib types, with extension operators living outside the search path.
CREATE SCHEMA ext;
CREATE EXTENSION hstore SCHEMA ext;
CREATE EXTENSION ltree SCHEMA ext;
-- Multiranges exist from 14 on.
SELECT coalesce(to_regtype('int4multirange'), 'text') AS multirange \gset
CREATE TABLE oddments (path ext.ltree PRIMARY KEY, doc tsvector, q tsquery, b bit(4), vb varbit, h ext.hstore,
  span numrange, spans :multirange, net inet, mac macaddr8, c "char", u uuid, pos pg_lsn);
INSERT INTO oddments VALUES ('a.b', 'red:1A fox:2', 'red & !dog', B'0010', B'', 'k=>NULL, "a b"=>"c"', 'empty', '{[1,3),[7,9)}',
  '10.1.2.3/8', '02:00:00:00:00:00:00:01', 'x', md5('1')::uuid, '1/A');
INSERT INTO oddments (path) VALUES ('a.c'), ('a.d');
