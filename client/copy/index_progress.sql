-- How far the client's index builds are on average, from 0 to 1. Reading the table counts as half,
-- the sort, which tells nothing, as a fifth, and writing the index as the rest.
SELECT coalesce(avg(CASE
    WHEN phase ~ 'loading tuples' THEN 0.7 + 0.3 * tuples_done / greatest(tuples_total, tuples_done, 1)
    WHEN phase ~ 'sorting' THEN 0.5
    ELSE 0.5 * blocks_done / greatest(blocks_total, blocks_done, 1) END), 0)
FROM pg_stat_progress_create_index p JOIN pg_stat_activity a USING (pid)
WHERE p.datname = current_database() AND application_name = current_setting('application_name')
