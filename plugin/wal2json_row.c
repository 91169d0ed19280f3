/*
 * wal2json_row.c
 *		What both versions of wal2json's format write alike.
 *
 * Unlike the other formats, this one follows the reader's settings, and its text is in the
 * database's encoding.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "wal2json_row.h"

bool
wal2json_can_write(const Change *change)
{
	Table *table = change->table;
	bool has_identity = table->key_count > 0 || table->identity == REPLICA_IDENTITY_FULL;

	if (change->kind == CHANGE_INSERT || (has_identity && wal2json_identity_row(change) != NULL))
		return true;

	/* Not for each row, which would flood the server's log. */
	if (!table->warned)
		ereport(WARNING, (errmsg("leaving out updates and deletes of table \"%s.%s\"",
								 table->schema, table->name),
						  errdetail("The table has no replica identity."),
						  errhint("Give it a primary key, or REPLICA IDENTITY FULL.")));
	table->warned = true;
	return false;
}

/*
 * The text is not kept, since to rename a sequence or a function in it invalidates no table. A
 * default names no column, so this needs neither the table nor a lock on it.
 */
void
wal2json_append_default(StringInfo out, const Column *column)
{
	const text *expression;

	if (column->default_tree == NULL)
	{
		json_append_literal(out, "null");
		return;
	}
	expression = DatumGetTextPP(DirectFunctionCall2(
		pg_get_expr, CStringGetTextDatum(column->default_tree), ObjectIdGetDatum(InvalidOid)));
	json_append_bytes(out, VARDATA_ANY(expression), (int) VARSIZE_ANY_EXHDR(expression));
}

void
wal2json_append_text(StringInfo out, const char *text, int length)
{
	json_append_bytes(out, text, (int) strnlen(text, length));
}

void
wal2json_append_commit_time(StringInfo out, const ReorderBufferTXN *txn)
{
	const char *text = timestamptz_to_str(compat_commit_time(txn));

	json_append_bytes(out, text, (int) strlen(text));
}
