-- Single inserts, far enough apart that each is applied on its own.
CREATE TABLE pings (id bigint PRIMARY KEY, round int);
