#include "postgres_fe.h"

#include "base/text.h"
#include "copy/large_objects.h"
#include "state/notes.h"
#include "state/state.h"
#include "copy/changed_large_objects.sql.h"
#include "base/clock.h"
#include "base/log.h"

#define CHUNK_BYTES 1048576
#define CHUNK CppAsString2(CHUNK_BYTES)
/* Objects in a transaction, each of which takes a lock. */
#define BATCH_SIZE 200
#define BATCH CppAsString2(BATCH_SIZE)
#define LISTED_AT_ONCE 50000
#define LIST_FORMAT 1
#define DEFAULT_PRIVILEGES_SINCE 180000

#define DESCRIBE                                                                                     \
	"SELECT m.oid, content.hash, content.size, array_to_json(settings),"                             \
	" sha256(convert_to(settings::text, 'UTF8')) FROM listed m,"                                     \
	" LATERAL (WITH RECURSIVE part (size, hash, more) AS (SELECT 0::bigint, ''::bytea, true"         \
	"  UNION ALL SELECT size + length(data), sha256(hash || data), length(data) = " CHUNK            \
	"  FROM part, LATERAL (SELECT lo_get(m.oid, size, " CHUNK ") OFFSET 0) d (data) WHERE more)"     \
	"  SELECT hash, size FROM part WHERE NOT more) content,"                                         \
	" LATERAL (SELECT ARRAY(SELECT statement FROM ("                                                 \
	"  SELECT 1, format('COMMENT ON LARGE OBJECT %s IS %L', m.oid, description) FROM pg_description" \
	"   WHERE classoid = 'pg_largeobject'::regclass AND objoid = m.oid"                              \
	"  UNION ALL SELECT 2, format('ALTER LARGE OBJECT %s OWNER TO %s', m.oid, lomowner::regrole)"    \
	"  UNION ALL SELECT 3, format('GRANT %s ON LARGE OBJECT %s TO %s%s', privilege_type, m.oid,"     \
	"   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,"                          \
	"   CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)"                                       \
	"   FROM aclexplode(lomacl) WHERE grantee <> lomowner) s (step, statement)"                      \
	"  ORDER BY step, convert_to(statement, 'UTF8')) OFFSET 0) s (settings) ORDER BY m.oid"

typedef enum Field
{
	F_OID,
	F_CONTENT,
	F_SIZE,
	F_SETTINGS,
	F_SETTINGS_HASH
} Field;

static const char next_batch[] =
	"WITH listed AS (SELECT * FROM pg_largeobject_metadata"
	" WHERE oid > $1 AND ($2::oid[] IS NULL OR oid = ANY ($2)) ORDER BY oid LIMIT " BATCH
	")" DESCRIBE;

/* Other databases' transactions do not count, or a long one there would have all hashed again. */
static const char horizon_query[] =
	"SELECT (SELECT xid FROM (SELECT pg_snapshot_xmax(pg_current_snapshot())::xid"
	"   UNION ALL SELECT backend_xid FROM pg_stat_activity WHERE datname = current_database()"
	"   UNION ALL SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()) x (xid)"
	"  WHERE xid IS NOT NULL ORDER BY age(xid) DESC LIMIT 1), has_table_privilege('pg_largeobject', 'SELECT'),"
	" (SELECT concat(sum(objoid::int8)) FROM pg_description WHERE classoid = 'pg_largeobject'::regclass)";

/* A row for each of the OIDs, in order. */
static const char counterparts[] =
	"WITH listed AS (SELECT * FROM pg_largeobject_metadata WHERE oid = ANY ($1::oid[]))"
	" SELECT d.* FROM unnest($1::oid[]) w (oid) LEFT JOIN (" DESCRIBE
	") d USING (oid) ORDER BY w.oid";

static const char revoking_query[] =
	"SELECT format('REVOKE ALL ON LARGE OBJECT %s FROM %s', oid,"
	"  string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', '))"
	" FROM pg_largeobject_metadata, aclexplode(lomacl) WHERE oid = $1 AND grantee <> lomowner GROUP BY oid";

typedef struct Transfer
{
	Conn *source;
	Conn *target;
	const char *name;
	bool replace;
	LargeObjectCounts *counts;
	int64 left_out; /* settings that the target could not take */
	char first_reason[256];

	/* In place of a source. */
	bool (*next)(void *context, LargeObjectPiece *piece, Error *error);
	void *context;
} Transfer;

static int64
count_chunks(int64 size)
{
	return (size + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

static bool
is_damaged(Error *error)
{
	return error_set(error, "the trail's large objects are damaged, or of a later release");
}

static bool
next_chunk(const Transfer *transfer, LargeObjectPiece *piece, Error *error)
{
	return transfer->next(transfer->context, piece, error) &&
		   ((piece->data != NULL && !piece->is_list) || is_damaged(error));
}

static bool
copy_chunk(const Transfer *transfer, const char *oid, int64 offset, Error *error)
{
	NumberText place = text_number(offset);
	scoped_result PGresult *chunk = NULL;
	LargeObjectPiece piece;
	scoped_string(text);

	if (transfer->source != NULL)
		chunk = conn_select(transfer->source, error, "SELECT lo_get($1, $2, " CHUNK ")", oid,
							place.text);
	if (transfer->source != NULL ? chunk == NULL : !next_chunk(transfer, &piece, error))
		return false;
	if (chunk == NULL)
	{
		size_t length;
		unsigned char *escaped = PQescapeByteaConn(
			transfer->target->pg, (const unsigned char *) piece.data, piece.length, &length);

		if (escaped == NULL)
			return error_set(error, "out of memory");
		appendStringInfoString(&text, (char *) escaped);
		PQfreemem(escaped);
	}
	return conn_run(transfer->target, error, "SELECT lo_put($1, $2, $3)", oid, place.text,
					chunk != NULL ? result_text(chunk, 0, 0) : text.data);
}

static bool
skip_content(const Transfer *transfer, int64 size, Error *error)
{
	LargeObjectPiece piece;

	for (int64 i = 0; transfer->source == NULL && i < count_chunks(size); i++)
	{
		if (!next_chunk(transfer, &piece, error))
			return false;
	}
	return true;
}

/* From version 18 on, default privileges may give a new object grants that the source's lacks. */
static bool
revoke_defaults(Conn *target, const char *oid, Error *error)
{
	scoped_text char *sql = NULL;

	if (target->version < DEFAULT_PRIVILEGES_SINCE)
		return true;
	if (!result_copy(conn_select(target, error, revoking_query, oid), &sql))
		return false;
	return sql == NULL || conn_run_script(target, sql, error);
}

static bool
copy_content(const Transfer *transfer, const char *oid, int64 size, Error *error)
{
	bool ok = conn_run(transfer->target, error,
					   "SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = $1", oid) &&
			  conn_run(transfer->target, error, "SELECT lo_create($1)", oid) &&
			  revoke_defaults(transfer->target, oid, error);

	for (int64 offset = 0; ok && offset < size; offset += CHUNK_BYTES)
		ok = copy_chunk(transfer, oid, offset, error);
	return ok;
}

/* A role that the target lacks, or that is out of reach, costs only that setting. */
static bool
copy_settings(Transfer *transfer, const char *settings, Error *error)
{
	json_auto_t *statements = json_loads(settings, 0, NULL);
	bool ok = true;

	for (size_t i = 0; ok && i < json_array_size(statements); i++)
	{
		scoped_text char *sql = psprintf("SAVEPOINT setting; %s; RELEASE setting",
										 json_string_value(json_array_get(statements, i)));

		ok = conn_run_script(transfer->target, sql, error);
		if (!ok && (error_is(error, "42704") || error_is(error, "42501")))
		{
			if (transfer->left_out++ == 0)
				strlcpy(transfer->first_reason, error->message, sizeof(transfer->first_reason));
			ok = conn_run_script(transfer->target, "ROLLBACK TO setting; RELEASE setting", error);
		}
	}
	return ok;
}

static bool
same_field(const PGresult *a, int a_field, const PGresult *b, int b_field, int row)
{
	return strcmp(PQgetvalue(a, row, a_field), PQgetvalue(b, row, b_field)) == 0;
}

static bool
copy_object(Transfer *transfer, const PGresult *wanted, const PGresult *found,
			const PGresult *notes, int row, Error *error)
{
	const char *oid = result_text(wanted, row, F_OID);
	bool same_content = same_field(wanted, F_CONTENT, found, F_CONTENT, row);

	if (same_content && same_field(wanted, F_SETTINGS_HASH, notes, 1, row))
		return skip_content(transfer, result_int(wanted, row, F_SIZE), error);
	if (!same_content && !transfer->replace && result_text(notes, row, 1) == NULL &&
		result_int(found, row, F_SIZE) > 0)
	{
		error_set(error, "the target has a large object of its own with the OID %s", oid);
		return error_hint(error,
						  "Remove it there with lo_unlink, or add --existing-rows merge to replace "
						  "all that clash.");
	}
	if (!same_content || !same_field(wanted, F_SETTINGS_HASH, found, F_SETTINGS_HASH, row))
	{
		if (!copy_content(transfer, oid, result_int(wanted, row, F_SIZE), error) ||
			!copy_settings(transfer, result_text(wanted, row, F_SETTINGS), error))
			return false;
		transfer->counts->copied++;
	}
	else if (!skip_content(transfer, result_int(wanted, row, F_SIZE), error))
		return false;
	return object_note_set(transfer->target, transfer->name, NOTE_LARGE_OBJECT, oid,
						   result_text(wanted, row, F_SETTINGS_HASH), error);
}

static bool
copy_batch(Transfer *transfer, const PGresult *wanted, Error *error)
{
	scoped_string(oids);
	scoped_result PGresult *notes = NULL;
	scoped_result PGresult *found = NULL;
	bool ok;

	for (int i = 0; i < PQntuples(wanted); i++)
		sql_array_add(&oids, result_text(wanted, i, F_OID));
	notes = object_notes_get(transfer->target, transfer->name, NOTE_LARGE_OBJECT, sql_array(&oids),
							 error);
	found =
		notes != NULL ? conn_select(transfer->target, error, counterparts, sql_array(&oids)) : NULL;
	ok = found != NULL && state_begin_marked(transfer->target, error);
	for (int i = 0; ok && i < PQntuples(wanted); i++)
		ok = copy_object(transfer, wanted, found, notes, i, error);
	return ok && conn_run(transfer->target, error, "COMMIT");
}

static bool
copy_some(Transfer *transfer, const char *oids, Error *error)
{
	int64 last = 0;
	int count = 1;
	bool ok = true;

	while (ok && count > 0)
	{
		scoped_result PGresult *wanted =
			conn_select(transfer->source, error, next_batch, text_number(last).text, oids);

		count = PQntuples(wanted);
		ok = wanted != NULL && (count == 0 || copy_batch(transfer, wanted, error));
		if (count > 0)
			last = result_int(wanted, count - 1, F_OID);
	}
	return ok;
}

/* Those that this side has written since the last pass. */
static bool
copy_changed(Transfer *transfer, Conn *side, const char *horizon, Error *error)
{
	for (int64 last = 0;;)
	{
		scoped_text char *oids = NULL;

		if (!result_copy(conn_select(side, error, changed_large_objects_sql, horizon,
									 text_number(last).text),
						 &oids))
			return false;
		if (oids == NULL)
			return true;
		if (!copy_some(transfer, oids, error))
			return false;
		last = strtoll(strrchr(oids, ',') != NULL ? strrchr(oids, ',') + 1 : oids + 1, NULL, 10);
	}
}

/* Of this array of OIDs, those that the server does not have; NULL for none. */
static bool
find_missing(Conn *conn, const char *oids, char **missing, Error *error)
{
	return result_copy(
		conn_select(
			conn, error,
			"SELECT array_agg(w) FROM unnest($1::oid[]) w WHERE NOT EXISTS (SELECT FROM pg_largeobject_metadata WHERE oid = w)",
			oids),
		missing);
}

/* A few at a time, since each takes a lock. If this is cut short, the note of one that is gone does
 * no harm. */
static bool
remove_objects(const Transfer *transfer, const char *gone, Error *error)
{
	for (int removed = BATCH_SIZE; removed == BATCH_SIZE;)
	{
		PGresult *result = conn_select(
			transfer->target, error,
			"SELECT lo_unlink(oid) FROM (SELECT oid FROM pg_largeobject_metadata WHERE oid = ANY ($1::oid[]) LIMIT " BATCH
			") m",
			gone);

		removed = PQntuples(result);
		transfer->counts->removed += removed;
		if (!conn_discard(result))
			return false;
	}
	return object_notes_set(transfer->target, transfer->name, NOTE_LARGE_OBJECT, gone, NULL, error);
}

/* Also brings back those that someone has removed from the target. */
static bool
remove_gone_among(Transfer *transfer, const char *oids, Error *error)
{
	scoped_text char *gone = NULL;
	scoped_text char *lost = NULL;

	if (!find_missing(transfer->source, oids, &gone, error) ||
		!find_missing(transfer->target, oids, &lost, error) ||
		(lost != NULL && !copy_some(transfer, lost, error)))
		return false;
	return gone == NULL || remove_objects(transfer, gone, error);
}

static bool
remove_gone(Transfer *transfer, Error *error)
{
	char last[64] = "";
	bool more = true;
	bool ok = true;

	while (ok && more)
	{
		scoped_result PGresult *noted = object_notes_list(
			transfer->target, transfer->name, NOTE_LARGE_OBJECT, last, LISTED_AT_ONCE, error);

		more = noted != NULL && result_text(noted, 0, 0) != NULL;
		ok = noted != NULL &&
			 (!more || remove_gone_among(transfer, result_text(noted, 0, 0), error));
		if (more)
			strlcpy(last, result_text(noted, 0, 1), sizeof(last));
	}
	return ok;
}

static bool
make_pass(Transfer *transfer, Error *error)
{
	LargeObjectCounts *counts = transfer->counts;
	LargeObjectCounts earlier = *counts;
	Conn *const sides[] = {transfer->source, transfer->target};
	scoped_text char *total = NULL;
	bool all = earlier.horizons[0][0] == '\0';

	for (size_t i = 0; i < lengthof(sides); i++)
	{
		scoped_result PGresult *found = conn_select(sides[i], error, horizon_query);

		if (found == NULL)
			return false;
		strlcpy(counts->horizons[i], result_text(found, 0, 0), sizeof(counts->horizons[i]));
		strlcpy(counts->comments[i], result_text(found, 0, 2), sizeof(counts->comments[i]));
		counts->blind |= !result_bool(found, 0, 1);

		/* A comment that is removed leaves no row to tell of it. */
		all |= counts->blind || strcmp(counts->comments[i], earlier.comments[i]) != 0;
	}
	if (!conn_run(transfer->source, error, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") ||
		!result_copy(
			conn_select(transfer->source, error, "SELECT count(*) FROM pg_largeobject_metadata"),
			&total))
		return false;
	counts->total = strtoll(total, NULL, 10);
	for (size_t i = 0; !all && counts->total > 0 && i < lengthof(sides); i++)
	{
		if (!copy_changed(transfer, sides[i], earlier.horizons[i], error))
			return false;
	}
	return (!all || copy_some(transfer, NULL, error)) && remove_gone(transfer, error);
}

static bool
end_transfer(const Transfer *transfer, bool ok, Error *error)
{
	conn_rollback(transfer->target);
	if (ok && transfer->left_out > 0)
	{
		scoped_text char *message = psprintf(INT64_FORMAT " " LARGE_OBJECTS_LEFT_OUT ": %s",
											 transfer->left_out, transfer->first_reason);

		ok = state_add_skipped_object(transfer->target, transfer->name, message, error);
	}
	if (!ok && error_is(error, "42501"))
		error_hint(error, "The role needs SELECT on every large object of the source, and to own "
						  "their copies on the target.");
	return ok || error_wrap(error, "could not copy the large objects");
}

bool
large_objects_copy(Conn *source, Conn *target, const char *name, bool replace,
				   LargeObjectCounts *counts, Error *error)
{
	Transfer transfer = {
		.source = source, .target = target, .name = name, .replace = replace, .counts = counts};
	int64 began = clock_steady();
	bool ok = make_pass(&transfer, error);

	counts->micros = clock_steady() - began;
	conn_rollback(source);
	return end_transfer(&transfer, ok, error);
}

static char *
write_list(const PGresult *batch)
{
	json_t *objects = json_array();
	json_auto_t *list = json_pack("{siso}", "format", LIST_FORMAT, "objects", objects);

	for (int row = 0; row < PQntuples(batch); row++)
		json_array_append_new(
			objects, json_pack("{sIsssIsoss}", "oid", (json_int_t) result_int(batch, row, F_OID),
							   "content_hash", result_text(batch, row, F_CONTENT), "size",
							   (json_int_t) result_int(batch, row, F_SIZE), "settings",
							   json_loads(result_text(batch, row, F_SETTINGS), 0, NULL),
							   "settings_hash", result_text(batch, row, F_SETTINGS_HASH)));
	return json_dumps(list, JSON_COMPACT);
}

static bool
export_content(Conn *source, const char *oid, int64 size,
			   bool (*put)(void *context, LargeObjectPiece piece, Error *error), void *context,
			   Error *error)
{
	bool ok = true;

	for (int64 offset = 0; ok && offset < size; offset += CHUNK_BYTES)
	{
		scoped_result PGresult *chunk = conn_select(
			source, error, "SELECT lo_get($1, $2, " CHUNK ")", oid, text_number(offset).text);
		unsigned char *bytes;
		size_t length;

		if (chunk == NULL)
			return false;
		bytes = PQunescapeBytea((const unsigned char *) result_text(chunk, 0, 0), &length);
		ok = bytes != NULL
				 ? put(context, (LargeObjectPiece){false, (char *) bytes, (int) length}, error)
				 : error_set(error, "out of memory");
		PQfreemem(bytes);
	}
	return ok;
}

bool
large_objects_export(Conn *source, bool (*put)(void *context, LargeObjectPiece piece, Error *error),
					 void *context, Error *error)
{
	int64 last = 0;
	bool ok = true;

	for (int count = 1; ok && count > 0;)
	{
		scoped_result PGresult *batch =
			conn_run(source, error, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
				? conn_select(source, error, next_batch, text_number(last).text, NULL)
				: NULL;
		char *list = write_list(batch);

		count = PQntuples(batch);
		ok = batch != NULL &&
			 put(context, (LargeObjectPiece){true, list, (int) strlen(list)}, error);
		free(list);
		for (int row = 0; ok && row < count; row++)
		{
			last = result_int(batch, row, F_OID);
			ok = export_content(source, result_text(batch, row, F_OID),
								result_int(batch, row, F_SIZE), put, context, error);
		}
		conn_rollback(source);
	}
	return ok;
}

/* Those of walferry's copies after one OID and up to another that the list lacks. */
static bool
remove_unlisted(const Transfer *transfer, const PGresult *wanted, int64 after, int64 last,
				Error *error)
{
	scoped_string(listed);

	for (int i = 0; i < PQntuples(wanted); i++)
		sql_array_add(&listed, result_text(wanted, i, F_OID));
	for (;;)
	{
		scoped_result PGresult *found = conn_select(
			transfer->target, error,
			"SELECT array_agg(oid), max(oid) FROM (SELECT oid FROM pg_largeobject_metadata"
			" WHERE oid > $1 AND oid <= $2 AND oid <> ALL ($3) ORDER BY oid LIMIT " CppAsString2(
				LISTED_AT_ONCE) ") m",
			text_number(after).text, text_number(last).text, sql_array(&listed));
		scoped_result PGresult *notes = NULL;
		scoped_string(gone);

		if (found == NULL || result_text(found, 0, 0) == NULL)
			return found != NULL;
		after = result_int(found, 0, 1);
		notes = object_notes_get(transfer->target, transfer->name, NOTE_LARGE_OBJECT,
								 result_text(found, 0, 0), error);
		for (int i = 0; i < PQntuples(notes); i++)
		{
			if (result_text(notes, i, 1) != NULL)
				sql_array_add(&gone, result_text(notes, i, 0));
		}
		if (notes == NULL || !remove_objects(transfer, sql_array(&gone), error))
			return false;
	}
}

/* In the form in which a source describes them. */
static PGresult *
read_list(Conn *target, LargeObjectPiece piece, Error *error)
{
	json_auto_t *list = piece.is_list ? json_loadb(piece.data, piece.length, 0, NULL) : NULL;
	scoped_text char *text = pnstrdup(piece.data, piece.length);

	if (field_number(list, "format") == LIST_FORMAT)
		return conn_select(
			target, error,
			"SELECT * FROM json_to_recordset($1::json -> 'objects')"
			" o (oid oid, content_hash bytea, size bigint, settings json, settings_hash bytea)",
			text);
	is_damaged(error);
	return NULL;
}

bool
large_objects_import(Conn *target, const char *name, bool replace,
					 bool (*next)(void *context, LargeObjectPiece *piece, Error *error),
					 void *context, Error *error)
{
	LargeObjectCounts counts = {0};
	Transfer transfer = {.target = target,
						 .name = name,
						 .replace = replace,
						 .counts = &counts,
						 .next = next,
						 .context = context};
	LargeObjectPiece piece;
	int64 after = 0;
	bool ok;

	while ((ok = next(context, &piece, error)) && piece.data != NULL)
	{
		scoped_result PGresult *wanted = read_list(target, piece, error);
		int count = PQntuples(wanted);
		int64 last = count > 0 ? result_int(wanted, count - 1, F_OID) : PG_UINT32_MAX;

		ok = wanted != NULL && copy_batch(&transfer, wanted, error) &&
			 remove_unlisted(&transfer, wanted, after, last, error);
		if (!ok)
			break;
		after = last;
	}
	if (ok && counts.copied + counts.removed > 0)
		log_info("large objects: " INT64_FORMAT " copied, " INT64_FORMAT " removed", counts.copied,
				 counts.removed);
	return end_transfer(&transfer, ok, error);
}
