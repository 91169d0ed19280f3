/*
 * Whether the source's tables can be read whole, and their changes followed.
 */
#include "postgres_fe.h"

#include "check/check.h"
#include "stream/publication.h"
#include "check/unreadable.sql.h"

static bool
copies_unkeyed(const Check *check)
{
	const ReplicationSpec *spec = check->spec;

	return spec->trail == NULL && !check->two_way &&
		   (spec->feed.to == NULL || spec->feed.snapshot == SNAPSHOT_INITIAL);
}

static const char *
unkeyed_outcome(const Check *check)
{
	if (check->spec->feed.to != NULL && !copies_unkeyed(check))
		return "an UPDATE or DELETE will not say which row it means";
	if (check->spec->trail != NULL)
		return "an UPDATE or DELETE is captured without its row, and stops \"walferry apply\"";
	return copies_unkeyed(check) ? "after an UPDATE or DELETE each is copied again"
								 : "an UPDATE or DELETE will stop the run";
}

static void
check_identity(Check *check, const ListedTable *table, const char *quoted)
{
	Finding *finding;

	if (table->has_key || table->identity == 'f' ||
		(check->decoder == DECODER_PGOUTPUT && !copies_unkeyed(check)) ||
		mapping_plan(&check->spec->mapping, table->lineage).insert_only)
		return;
	finding = findings_add(&check->findings, SEVERITY_WARNING, "no-identity",
						   "tables have no replica identity: %s", unkeyed_outcome(check));
	finding_detail(finding, "%s.%s", table->table.schema, table->table.name);
	finding_fix(finding, "ALTER TABLE %s REPLICA IDENTITY FULL;", quoted);
}

static void
check_table(Check *check, const ListedTable *table, const char *role)
{
	scoped_text char *quoted = sql_table(table->table);
	Finding *finding;

	if (table->unlogged && check->standby)
	{
		finding = findings_add(
			&check->findings, SEVERITY_PROBLEM, "unlogged",
			"tables are unlogged, and the source is a standby, which cannot read them");
		finding_detail(finding, "%s.%s", table->table.schema, table->table.name);
		finding_fix(finding,
					"ALTER TABLE %s SET LOGGED; -- on the primary, or exclude it in the config",
					quoted);
	}
	else if (table->unlogged)
	{
		finding = findings_add(&check->findings, SEVERITY_WARNING, "unlogged",
							   "tables are unlogged: their changes cannot be replicated");
		finding_detail(finding, "%s.%s", table->table.schema, table->table.name);
		finding_fix(finding, "ALTER TABLE %s SET LOGGED;", quoted);
	}
	else
		check_identity(check, table, quoted);
	if (table->row_security)
	{
		finding = findings_add(&check->findings, SEVERITY_PROBLEM, "row-security",
							   "row-level security would hide rows on the source from the copy");
		finding_detail(finding, "%s.%s", table->table.schema, table->table.name);
		finding_fix(finding, "ALTER ROLE %s BYPASSRLS;", role);
	}
}

/* Sequences go with the table that owns them, and otherwise by their own name. */
static bool
check_privileges(Check *check, const char *oids, Error *error)
{
	PGresult *result =
		conn_select(check->source, error, unreadable_sql, oids, check->two_way ? "true" : "false");
	const char *granted = "";

	for (int row = 0; row < PQntuples(result); row++)
	{
		TableName name = {result_text(result, row, 0), result_text(result, row, 1)};
		Finding *finding;

		if (result_bool(result, row, 2) &&
			(reserved_schema(name.schema) ||
			 !mapping_includes(&check->spec->mapping, (Lineage){1, &name})))
			continue;
		finding = findings_add(&check->findings, SEVERITY_PROBLEM, "source-privilege",
							   "the role may not read tables or sequences on the source");
		finding_detail(finding, "%s.%s", name.schema, name.name);
		if (result_text(result, row, 3) != NULL && strcmp(granted, name.schema) != 0)
			finding_fix(finding, "%s", result_text(result, row, 3));
		if (result_text(result, row, 4) != NULL)
			finding_fix(finding, "%s", result_text(result, row, 4));
		granted = name.schema;
	}
	return conn_discard(result);
}

static bool
check_large_objects(Check *check, Error *error)
{
	return findings_add_rows(
		&check->findings, SEVERITY_WARNING, "large-objects",
		"the role may not read large objects on the source, which cutover copies",
		conn_select(
			check->source, error,
			"SELECT format('%s belong to role %s.', count(*), lomowner::regrole),"
			" format('GRANT %s TO %I;', lomowner::regrole, user) FROM pg_largeobject_metadata"
			" WHERE NOT pg_has_role(lomowner, 'USAGE') AND NOT EXISTS (SELECT"
			"  FROM aclexplode(lomacl) WHERE privilege_type = 'SELECT'"
			"  AND (grantee = 0 OR pg_has_role(grantee, 'USAGE'))) GROUP BY lomowner"));
}

/* The shared lock table has some slack, so this is no certain failure. */
static bool
check_lock_room(Check *check, Error *error)
{
	return findings_add_rows(
		&check->findings, SEVERITY_WARNING, "locks",
		"the source may not be able to lock all its tables at once, as the copy does",
		conn_select(
			check->source, error,
			"SELECT format('It has %s tables, and room for %s locks.', $1::int, share * sessions),"
			" format('ALTER SYSTEM SET max_locks_per_transaction = %s;"
			" -- then restart the source', 2 * $1::int / sessions + 1)"
			" FROM (SELECT current_setting('max_locks_per_transaction')::int,"
			"  current_setting('max_connections')::int"
			"  + current_setting('max_prepared_transactions')::int) s (share, sessions)"
			" WHERE $1::int > share * sessions",
			text_number(check->listing.count).text));
}

/* A feed that has begun knows which of its tables it can copy, and refuses the others itself. */
static bool
check_publishable(Check *check, Error *error)
{
	bool feeding = check->spec->feed.to != NULL && check->state.position != LSN_NONE;
	PublicationRules rules = {.name = check->spec->name,
							  .mapping = &check->spec->mapping,
							  .copies_unkeyed = feeding || copies_unkeyed(check),
							  .unfiltered = true};
	Conn *primary = conn_primary(check->source, error);

	if (primary == NULL)
		return false;
	if (check->decoder != DECODER_PGOUTPUT || publication_check(primary, &rules, error))
		return true;
	if (error->kind == ERROR_INTERRUPTED || error->retry)
		return false;
	findings_add_error(&check->findings, SEVERITY_PROBLEM, "not-publishable", error);
	return true;
}

bool
check_source_tables(Check *check, Error *error)
{
	scoped_text char *role = sql_name(PQuser(check->source->pg));
	scoped_text char *oids = check_included_oids(check);

	for (int i = 0; i < check->listing.count; i++)
	{
		const ListedTable *table = &check->listing.tables[i];

		if (table->included && !table->partitioned)
			check_table(check, table, role);
	}
	return check_privileges(check, oids, error) && check_publishable(check, error) &&
		   (!check->thorough ||
			(check_large_objects(check, error) && check_lock_room(check, error)));
}
