-- Rows of 1 kB, too short for the server to compress.
CREATE TABLE documents (id bigint PRIMARY KEY, body text);
