
-- Last, so that it covers every function: nothing is executable until it is granted.
REVOKE EXECUTE ON ALL ROUTINES IN SCHEMA walferry FROM PUBLIC;
