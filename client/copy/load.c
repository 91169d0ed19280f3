#include "postgres_fe.h"

#include "catalog/pg_type_d.h"

#include "base/text.h"
#include "catalog/not_valid.h"
#include "copy/load.h"
#include "state/state.h"

/* Below this, the new file that FREEZE needs costs more than it saves. */
#define FREEZE_BYTES (INT64CONST(1024) * 1024)

#define WITH_ARRAY(type) type##OID, type##ARRAYOID

/* Built-in types whose binary form holds no OID of a user's and means the same in later versions.
 */
static const Oid binary_types[] = {
	WITH_ARRAY(BOOL),	WITH_ARRAY(INT2),	   WITH_ARRAY(INT4),		WITH_ARRAY(INT8),
	WITH_ARRAY(FLOAT4), WITH_ARRAY(FLOAT8),	   WITH_ARRAY(NUMERIC),		WITH_ARRAY(OID),
	WITH_ARRAY(TEXT),	WITH_ARRAY(VARCHAR),   WITH_ARRAY(BPCHAR),		WITH_ARRAY(BYTEA),
	WITH_ARRAY(UUID),	WITH_ARRAY(JSON),	   WITH_ARRAY(JSONB),		WITH_ARRAY(DATE),
	WITH_ARRAY(TIME),	WITH_ARRAY(TIMESTAMP), WITH_ARRAY(TIMESTAMPTZ), WITH_ARRAY(TIMETZ),
	WITH_ARRAY(INET),	WITH_ARRAY(CIDR),	   WITH_ARRAY(INTERVAL),	WITH_ARRAY(MACADDR),
	WITH_ARRAY(VARBIT), WITH_ARRAY(POINT)};

static bool
is_binary_type(Oid type)
{
	for (size_t i = 0; i < lengthof(binary_types); i++)
	{
		if (binary_types[i] == type)
			return true;
	}
	return false;
}

void
load_set_table(TableLoad *load, const Table *table, Arena *arena)
{
	load->table = table;
	load->own_rows = load->source->extension_filter != NULL ? load->source->extension_filter
															: subset_where(load->subset, arena);
}

/* They are appended to the rows as text. */
static bool
fit_added(TableLoad *load, bool has_key, Error *error)
{
	const TableName *table = &load->table->table;

	for (int i = load->source->column_count; i < load->column_count; i++)
	{
		const char *name = load->subset->added.names[i - load->source->column_count];

		load->columns[i] = table_column(load->table, name);
		load->key[i] = has_key;
		load->binary_fits = false;
		if (load->columns[i] != NULL)
			continue;
		error_set(error, "the target's table %s.%s has no column \"%s\"", table->schema,
				  table->name, name);
		return error_hint(
			error,
			"Add it, and put it into the table's keys. Or give the table \"add-columns: {}\".");
	}
	return true;
}

bool
load_fit(TableLoad *load, const Table *table, const Mapping *mapping, const json_t *shared_names,
		 Arena *arena, Error *error)
{
	const ListedTable *source = load->source;
	TablePlan config = mapping_plan(mapping, source->lineage);
	bool converts_time = false;
	int written = 0;

	if (!table->exists)
	{
		error_set(error, "the target has no table %s.%s", table->table.schema, table->table.name);
		return error_hint(error, "Create it%s, or exclude it.",
						  source->extension_filter != NULL ? " by installing its extension" : "");
	}
	load->column_count = source->column_count + load->subset->added.count;
	load->columns = arena_array(arena, const TableColumn *, load->column_count);
	load->wanted = arena_array(arena, bool, load->column_count);
	load->key = arena_array(arena, bool, load->column_count);
	load->binary_fits = true;
	for (int i = 0; i < source->column_count; i++)
	{
		const ListedColumn *from = &source->columns[i];
		const char *name =
			shared_name(shared_names, table->oid, mapping_target_column(&config, from->name));
		const TableColumn *to = name != NULL ? table_column(table, name) : NULL;

		if (name != NULL && to == NULL && !from->generated)
		{
			error_set(error, "the target's table %s.%s has no column \"%s\"", table->table.schema,
					  table->table.name, name);
			return error_hint(error, "Add it (\"walferry schema-diff\" prints the DDL), or list it "
									 "under rename or exclude-columns in the config.");
		}
		if (to == NULL || to->generated)
			continue;
		written++;
		load->columns[i] = to;
		load->wanted[i] = true;
		load->key[i] = name_list_find(&config.key, from->name) >= 0;
		load->has_regclass |= to->has_regclass;
		converts_time |= column_has_zone(to) && from->base_oid != to->base_oid;
		load->binary_fits &= from->base_oid == to->base_oid && is_binary_type(to->base_oid);
	}
	load->writes_columns = written > 0;
	load->binary_fits &= written > 0;
	load_set_table(load, table_for_writing(arena, table, converts_time), arena);
	return fit_added(load, config.key.count > 0, error);
}

void
load_append_columns(StringInfo out, const TableLoad *load)
{
	const char *separator = "";

	for (int i = 0; i < load->column_count; i++)
	{
		if (load->columns[i] == NULL)
			continue;
		appendStringInfo(out, "%s%s", separator, load->columns[i]->quoted);
		separator = ", ";
	}
}

static bool
truncates(const TableLoad *load)
{
	return load->may_truncate && load->source->extension_filter == NULL &&
		   !subset_has_marks(load->subset);
}

/* Under the replica role DELETE neither cascades nor minds the tables that refer to this one. */
static bool
remove_rows(Conn *target, const TableLoad *load, Error *error)
{
	RunAs run_as = load->table->run_as;
	scoped_text char *sql = psprintf("%s %s%s %s", truncates(load) ? "TRUNCATE" : "DELETE FROM",
									 load->table->only, load->table->quoted, load->own_rows);

	return run_as_enter(target, run_as, error) &&
		   conn_discard(run_as_script(target, run_as, sql, error)) &&
		   run_as_leave(target, run_as, error);
}

bool
load_empty(Conn *target, const char *name, const TableLoad *load, Error *error)
{
	Oid shared;

	if (!remove_rows(target, load, error) ||
		!sharing_check(target, name, &load->source->oid, 1, load->emptying, &shared, error))
		return false;
	return load->emptying != EMPTYING_ASKED ||
		   sharing_set_foreign_rows(target, name, load->source->oid, false, error);
}

/* FREEZE needs a TRUNCATE in its transaction, which must take no row that someone else wrote. */
static bool
prepare_table(Conn *target, const char *name, const TableLoad *load, bool *freeze, Error *error)
{
	RunAs run_as = load->table->run_as;
	PGresult *result = NULL;
	scoped_text char *sql = NULL;

	*freeze = truncates(load) && !load->shared && !load->merge;
	if (load->empty_first)
		return load_empty(target, name, load, error);
	*freeze &= load->from_empty && load->source->bytes >= FREEZE_BYTES;
	if (!*freeze)
		return true;
	sql = psprintf("LOCK TABLE ONLY %s; SELECT FROM ONLY %s LIMIT 1", load->table->quoted,
				   load->table->quoted);
	if (run_as_enter(target, run_as, error))
		result = run_as_script(target, run_as, sql, error);
	*freeze = PQntuples(result) == 0;
	if (!conn_discard(result))
		return false;
	return *freeze ? remove_rows(target, load, error) : run_as_leave(target, run_as, error);
}

/* Takes the unwanted fields out of COPY text, in which a tab or newline always ends one, and adds
 * the marks. */
typedef struct FieldFilter
{
	const TableLoad *load;
	bool every_column;
	int field;
	bool row_begun;
	bool field_begun;
	StringInfoData out;
} FieldFilter;

static void
filter_fields(FieldFilter *filter, const char *data, int length)
{
	const TableLoad *load = filter->load;

	resetStringInfo(&filter->out);
	foreach_item (at, data, length)
	{
		/* The target refuses a row that has too many. */
		bool wanted = !filter->every_column || filter->field >= load->source->column_count ||
					  load->wanted[filter->field];

		if (wanted && !filter->field_begun && filter->row_begun)
			appendStringInfoCharMacro(&filter->out, '\t');
		filter->row_begun |= wanted;
		filter->field_begun = *at != '\t' && *at != '\n';
		foreach_item (mark, load->subset->marks.names, *at == '\n' ? load->subset->marks.count : 0)
			appendStringInfo(&filter->out, "\t%s", *mark);
		if (*at == '\n' || (wanted && *at != '\t'))
			appendStringInfoCharMacro(&filter->out, *at);
		if (*at == '\t' && filter->field < load->source->column_count)
			filter->field++;
		else if (*at == '\n')
		{
			filter->field = 0;
			filter->row_begun = false;
		}
	}
}

void
load_count(LoadWriter *writer, int64 bytes, int64 rows)
{
	TableLoad *load = writer->load;
	int64 before = atomic_fetch_add(&load->bytes, bytes);

	writer->bytes += bytes;
	writer->rows += rows;
	load->rows += rows;
	load->stats->copy_rows += rows;
	load->stats->copy_bytes_done +=
		Min(before + bytes, load->source->bytes) - Min(before, load->source->bytes);
}

/* A piece's rows are counted when the next arrives, and the rest as the target reports them. */
static bool
send_rows(LoadWriter *writer, const LoadInput *input, bool counts, Error *error)
{
	Conn *target = writer->target;
	const TableLoad *load = writer->load;
	FieldFilter filter = {.load = load, .every_column = input->every_column};
	bool filtered = subset_has_marks(load->subset);
	int64 counted = 0;
	int64 rows = 0;
	const char *data;
	int length;

	for (int i = 0; i < load->source->column_count; i++)
		filtered |= input->every_column && !load->wanted[i];
	initStringInfo(&filter.out);
	while ((length = input->read(input->context, &data, error)) > 0)
	{
		if (counts)
			load_count(writer, length, rows);
		counted += rows;
		rows = input->piece_rows != NULL ? input->piece_rows(input->context) : 0;
		if (filtered)
			filter_fields(&filter, data, length);
		if (!conn_copy_put(target, filtered ? filter.out.data : data,
						   filtered ? filter.out.len : length, error))
			break;
	}
	pfree(filter.out.data);
	if (length < 0 && PQputCopyEnd(target->pg, "the rows could not be read") == 1)
	{
		Error ignored;

		PQclear(conn_finish(target, &ignored));
	}
	if (length != 0 || !conn_copy_end(target, &rows, error))
		return false;
	if (counts)
		load_count(writer, 0, rows - counted);
	return true;
}

/* COPY cannot be told to fill no column. */
static bool
insert_bare_rows(LoadWriter *writer, const LoadInput *input, Error *error)
{
	Conn *target = writer->target;
	const TableLoad *load = writer->load;
	const Table *table = load->table;
	RunAs run_as = {.role = table->run_as.role, .search_path = table->run_as.search_path};
	int64 rows = 0;
	const char *data;
	scoped_text char *sql = NULL;
	int length;

	while ((length = input->read(input->context, &data, error)) > 0)
	{
		for (int i = 0; i < length; i++)
			rows += data[i] == '\n';
	}
	load_count(writer, 0, rows);
	sql = psprintf("INSERT INTO %s SELECT FROM generate_series(1, $1::bigint -"
				   " (SELECT count(*) FROM %s%s WHERE $2))",
				   table->quoted, table->only, table->quoted);
	return length == 0 && run_as_enter(target, run_as, error) &&
		   conn_run(target, error, sql, text_number(rows).text, load->merge ? "t" : "f") &&
		   run_as_leave(target, run_as, error);
}

static bool
check_types(Conn *target, const Table *table, Error *error)
{
	StringInfoData names;
	StringInfoData types;
	PGresult *result;
	bool retyped;

	table_list_types(table, &names, &types);
	result = conn_select(target, error, TABLE_RETYPED_QUERY, table->quoted, sql_array(&names),
						 sql_array(&types));
	retyped = PQntuples(result) > 0;
	pfree(names.data);
	pfree(types.data);
	if (!conn_discard(result))
		return false;
	if (!retyped)
		return true;
	error_set(error, "its columns on the target were altered during the copy");
	error->retry = true;
	return false;
}

const char *
load_destination(const TableLoad *load)
{
	return load->merge ? MERGE_TABLE : load->table->quoted;
}

bool
load_write(LoadWriter *writer, const char *elsewhere, const LoadInput *input, Error *error)
{
	Conn *target = writer->target;
	const TableLoad *load = writer->load;
	RunAs run_as = load->table->run_as;
	scoped_string(sql);

	if (!load->writes_columns)
		return insert_bare_rows(writer, input, error);
	writer->binary |= input->binary;
	appendStringInfo(&sql, "SET LOCAL synchronous_commit = off; COPY %s (",
					 elsewhere != NULL ? elsewhere : load_destination(load));
	load_append_columns(&sql, load);
	appendStringInfo(&sql, ") FROM STDIN (FORMAT %s, FREEZE %s)", input->binary ? "binary" : "text",
					 writer->freeze && elsewhere == NULL ? "on" : "off");
	return run_as_enter(target, run_as, error) &&
		   conn_discard(run_as_script(target, run_as, sql.data, error)) &&
		   send_rows(writer, input, elsewhere == NULL, error) &&
		   run_as_leave(target, run_as, error);
}

/* A merge leaves the rows that the source does not have, and no later TRUNCATE there may take them.
 */
static bool
note_foreign_rows(Conn *target, const char *name, const TableLoad *load, Error *error)
{
	RunAs run_as = load->table->run_as;
	scoped_text char *sql = psprintf("SELECT pg_catalog.count(*) FROM %s%s %s", load->table->only,
									 load->table->quoted, load->own_rows);
	PGresult *count =
		run_as_enter(target, run_as, error) ? run_as_script(target, run_as, sql, error) : NULL;
	bool foreign = count != NULL && result_int(count, 0, 0) > load->rows;

	if (!conn_discard(count) || !run_as_leave(target, run_as, error))
		return false;
	return sharing_set_foreign_rows(target, name, load->source->oid, foreign, error);
}

void
load_finished(TableLoad *load)
{
	load->stats->copy_bytes_done += load->source->bytes - load_progress(load);
	load->stats->copy_tables_done++;
	load->done = true;
}

bool
load_failed(const TableLoad *load, Error *error)
{
	if (error->kind == ERROR_INTERRUPTED)
		return false;
	if (error_is(error, "22P05") || error_is(error, "22021"))
		error_hint(error, "A value does not fit the encoding of one of the two databases. Mend it "
						  "on the source, or create the target with another encoding.");
	else if (error_is(error, "42501") && load->table->run_as.role != NULL)
		error_hint(
			error,
			"The table is written as its owner. Grant that to the role \"%s\" on the target, and run again.",
			load->table->run_as.role);
	else if (error_is(error, "42P01") && load->has_regclass)
		error_hint(
			error,
			"A regclass value names a relation that the target lacks. Include or create that, or put the column under exclude-columns.");
	else if ((error_is(error, "22") || error_is(error, "23")) &&
			 strstr(error->hint, "\"where\"") == NULL)
		error_hint(
			error,
			"The target's table refuses a row of the source's. Change the table or the row, and run again. \"walferry schema-diff --drop\" shows where the table is defined otherwise.");
	return error_wrap(error, "could not copy %s.%s", load->source->table.schema,
					  load->source->table.name);
}

bool
load_begin(LoadWriter *writer, bool whole, Error *error)
{
	Conn *target = writer->target;
	TableLoad *load = writer->load;

	load->started = true;
	return not_valid_lift(target, load->table,
						  whole && (load->empty_first || load->tracked.status == TABLE_MERGING),
						  &writer->checks, error) &&
		   (!whole || prepare_table(target, writer->name, load, &writer->freeze, error)) &&
		   (!load->merge || !load->writes_columns || merge_begin(target, load, error));
}

bool
load_end(LoadWriter *writer, Error *error)
{
	Conn *target = writer->target;
	const TableLoad *load = writer->load;

	if (load->merge && load->writes_columns && !merge_end(target, load, error))
		return false;
	return (!writer->binary || check_types(target, load->table, error)) &&
		   not_valid_restore(target, writer->checks, error) &&
		   (!load->merge || load->shared || subset_keeps_rows(load->subset) ||
			note_foreign_rows(target, writer->name, load, error));
}
