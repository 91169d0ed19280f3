INSERT INTO pings VALUES (pg_current_xact_id()::text::bigint, :round);
