-- The trail holds what "capture --until now" wrote after each of these scripts.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE people (id serial PRIMARY KEY, name text UNIQUE, mood mood, bio text);
ALTER TABLE people ALTER bio SET STORAGE EXTERNAL;
CREATE TABLE visits (person int REFERENCES people, fee numeric(6, 2));
ALTER TABLE visits REPLICA IDENTITY FULL;
CREATE TABLE scraps (id int PRIMARY KEY);
INSERT INTO people (name, mood, bio) VALUES ('Ada', 'calm', repeat('long ', 2000)), (E'B\to', NULL, '');
INSERT INTO visits VALUES (1, 1.50), (1, 1.50), (2, NULL);
INSERT INTO scraps VALUES (1);
