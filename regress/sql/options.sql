\i regress/setup.psql
CREATE TABLE item (id int);
INSERT INTO item VALUES (1);
SELECT changes('colour', 'red');
SELECT changes('format', 'xml');
SELECT changes('origin', 'some');
SELECT changes('messages', 'perhaps');
SELECT changes('messages', 'on', 'messages', 'off');
SELECT changes('messages', 'on', 'format', 'compact');
SELECT changes('include-tables', ' ');
SELECT changes('include-tables', 'a,,b');
SELECT changes('include-tables', 'a,');
SELECT changes('include-tables', 'a.');
SELECT changes('include-tables', 'a.""');
SELECT changes('exclude-tables', 'a.b.c');
SELECT changes('exclude-tables', 'a."b');
SELECT changes('exclude-columns', 'c');
SELECT changes('exclude-columns', 'a.b.c.d');
SELECT changes('format', 'JSON', 'origin', 'any', 'numbers-as-strings', 'false', 'exclude-tables', '');
