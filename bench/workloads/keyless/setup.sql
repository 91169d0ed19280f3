-- A table with no key and no index, holding duplicate rows.
CREATE TABLE readings (sensor int, taken date, value numeric(8,2), note text);
ALTER TABLE readings REPLICA IDENTITY FULL;
INSERT INTO readings
SELECT g / 2 % 1000, date '2026-01-01' + g / 2000, g / 2 % 977, CASE WHEN g / 2 % 5 > 0 THEN 'ok' END
FROM generate_series(0, /*scale*/100000 - 1) g;
