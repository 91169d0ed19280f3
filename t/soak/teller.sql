-- pgbench's script: one piece of work of a teller in bank.sql.
\set dice random(1, 100)
\set first random(1, 850)
\if :dice <= 82
  SELECT transfer(:client_id, :first + :dice, 1);
\elif :dice <= 86
  BEGIN;
  SAVEPOINT s;
  SELECT transfer(:client_id, :first, 3);
  ROLLBACK TO s;
  SELECT transfer(:client_id, :first, 2);
  COMMIT;
\elif :dice <= 96
  BEGIN;
  SELECT transfer(:client_id, :first, 2);
  PREPARE TRANSACTION 'teller :client_id';
  \sleep 60 ms
  \if :first % 4 = 0
    ROLLBACK PREPARED 'teller :client_id';
  \else
    COMMIT PREPARED 'teller :client_id';
  \endif
\elif :dice <= 97
  CALL rush(:client_id, :first);
\else
  -- Larger than logical_decoding_work_mem, and open for a while.
  BEGIN;
  SAVEPOINT s;
  SELECT transfer(:client_id, :first, 130);
  \sleep 300 ms
  \if :first % 5 = 0
    ROLLBACK TO s;
    SELECT transfer(:client_id, :first, 1);
  \endif
  \if :first % 7 = 0
    ROLLBACK;
  \elif :first % 7 = 1
    PREPARE TRANSACTION 'teller :client_id';
    COMMIT PREPARED 'teller :client_id';
  \else
    COMMIT;
  \endif
\endif
