/*
 * Whether the target can be written.
 */
#include "postgres_fe.h"

#include "check/check.h"

bool
check_target_server(Check *check, Error *error)
{
	Findings *findings = &check->findings;

	return findings_add_rows(findings, SEVERITY_PROBLEM, "target-standby",
							 "the target is a standby, and cannot be written",
							 conn_select(check->target, error,
										 "SELECT NULL, 'Point --target at the primary.'"
										 " WHERE pg_is_in_recovery()")) &&
		   findings_add_rows(
			   findings, SEVERITY_PROBLEM, "target-privilege",
			   "the role may not keep walferry's state on the target",
			   conn_select(
				   check->target, error,
				   "SELECT 'It goes into the schema walferry_state.', CASE WHEN n.oid IS NULL"
				   "  THEN format('GRANT CREATE ON DATABASE %I TO %I;', current_database(), user)"
				   "  ELSE format('GRANT USAGE, CREATE ON SCHEMA walferry_state TO %I;', user) END"
				   " FROM (SELECT) s LEFT JOIN pg_namespace n ON nspname = 'walferry_state'"
				   " WHERE NOT CASE WHEN n.oid IS NULL"
				   "  THEN has_database_privilege(current_database(), 'CREATE')"
				   "  ELSE has_schema_privilege(n.oid, 'USAGE') END"));
}
