-- Small bank transactions in the shape of TPC-B: three updates and one insert each.
CREATE TABLE branches (id int PRIMARY KEY, balance int NOT NULL, filler char(88));
CREATE TABLE tellers (id int PRIMARY KEY, branch int NOT NULL, balance int NOT NULL, filler char(84));
CREATE TABLE accounts (id int PRIMARY KEY, branch int NOT NULL, balance int NOT NULL, filler char(84));
CREATE TABLE history (teller int, branch int, account int, delta int, at timestamp, filler char(22));
INSERT INTO branches SELECT g, 0 FROM generate_series(1, 5) g;
INSERT INTO tellers SELECT g, (g - 1) / 10 + 1, 0 FROM generate_series(1, 50) g;
INSERT INTO accounts SELECT g, (g - 1) / 100000 + 1, 0, '' FROM generate_series(1, /*scale*/500000) g;
