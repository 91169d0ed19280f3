-- numeric has infinities from 14 on.
SELECT CASE WHEN current_setting('server_version_num')::int >= 140000 THEN 'Infinity' ELSE 'NaN' END AS highest \gset
INSERT INTO ratios VALUES (3, 'Infinity', '-Infinity', 'NaN'), (4, '-0', '-0', :'highest');
UPDATE ratios SET r = '-Infinity', d = 'NaN', n = 'NaN' WHERE id = 2;
UPDATE bounds SET label = 'changed' WHERE k = 'NaN';
DELETE FROM bounds WHERE k = 'Infinity';
BEGIN;
DELETE FROM bounds WHERE k = 0;
INSERT INTO bounds VALUES ('-0', 'signed');
COMMIT;
