/*
 * DDL of one of several sources that fill the same tables under "add-columns".
 *
 * The target gets a change from the first source that brings it. The others know it by its digest,
 * and only see to their own rows: by then the target may have later changes too, which the same DDL
 * would undo. What would shut out the others' rows comes with the last source instead. That is a
 * dropped column, table or default, NOT NULL, and a detached partition. Their opposites always run,
 * so that the target ends as the last source does.
 */
#include "postgres_fe.h"

#include "schema/diff/diff.h"
#include "schema/follow/replay.h"
#include "schema/follow/type_users.sql.h"

typedef enum Timing
{
	WITH_FIRST,
	WITH_EACH,
	WITH_LAST
} Timing;

static bool
is_listed(const char *field, const char *const *list)
{
	while (*list != NULL && strcmp(*list, field) != 0)
		list++;
	return *list != NULL;
}

#define is_one_of(field, ...) is_listed((field), (const char *const[]){__VA_ARGS__, NULL})

/* What tells this side of a change from the other, which may be NULL, and is the same on each
 * source. */
static json_t *
essence_of(const Description *desc, const Description *other)
{
	json_t *essence = json_object();
	const char *field;
	json_t *value;

	json_object_foreach (unconstify(Description *, desc), field, value)
	{
		if (is_one_of(field, "kind", "schema", "relation", "name", "arguments") ||
			(other == NULL ? is_one_of(field, "definition", "type", "bound")
						   : !json_equal(value, json_object_get(other, field)) &&
								 !is_one_of(field, "id", "marks", "layout", "members", "incomplete",
											"missing")))
			json_object_set(essence, field, value);
	}
	desc_foreach_member (desc, member)
	{
		const Description *same = desc_member(other, member, "id");

		if (json_equal(member, same))
			continue;
		if (!desc_flag(essence, "members"))
			json_object_set_new(essence, "members", json_array());
		json_array_append_new(json_object_get(essence, "members"), essence_of(member, same));
	}
	return essence;
}

static bool
differs_in_rules_only(const json_t *essence)
{
	desc_foreach_member (essence, member)
	{
		const char *field;
		const json_t *unused;

		json_object_foreach (member, field, unused)
		{
			if (!is_one_of(field, "name", "default", "not_null", "not_null_name", "parent"))
				return false;
		}
	}
	return true;
}

static Timing
choose_timing(const DdlReplay *self, const json_t *before, const json_t *after)
{
	const Description *base = self->base;
	const Description *want = self->want;
	bool loosens = false;
	bool tightens = false;

	if (self->object->refresh || self->object->unowned)
		return WITH_EACH;
	if (desc_kind(base) != DESC_TABLE)
		return WITH_FIRST;
	if (want == NULL || desc_flag(base, "bound") != desc_flag(want, "bound"))
		return want != NULL && desc_flag(base, "bound") ? WITH_LAST : WITH_EACH;
	desc_foreach_member (base, had)
	{
		const Description *has = desc_member(want, had, "id");

		if (has == NULL)
			return WITH_EACH;
		if (!desc_same(had, has, "name"))
			return WITH_FIRST;
		tightens |= desc_flag(had, "default") > desc_flag(has, "default") ||
					desc_flag(had, "not_null") < desc_flag(has, "not_null");
		loosens |= desc_flag(had, "default") < desc_flag(has, "default") ||
				   desc_flag(had, "not_null") > desc_flag(has, "not_null");
	}
	if (!differs_in_rules_only(before) || !differs_in_rules_only(after))
		return WITH_FIRST;
	return loosens ? WITH_EACH : tightens ? WITH_LAST : WITH_FIRST;
}

static void
move_to(Description *table, TableName place)
{
	if (table == NULL)
		return;
	desc_set(table, "schema", place.schema);
	desc_set(table, "name", place.name);
}

/* Another source may have renamed it. */
static void
find_table(DdlReplay *self, const Turn *turn)
{
	bool renames = self->base != NULL && self->want != NULL &&
				   !table_name_equal(desc_relation(self->base), desc_relation(self->want));

	if (self->base == NULL && self->done_already)
		self->place = turn->table;
	else if (self->base != NULL && self->tracking.oid != InvalidOid &&
			 self->tracking.status != TABLE_IGNORED && !replay_is_spread(self))
		self->place = self->tracking.target;
	if (self->place.name == NULL)
		return;
	move_to(self->base, self->place);
	if (self->done_already || !renames)
		move_to(self->want, self->place);
	else
		self->place = (TableName){0};
}

/* Puts the columns under the names that they have on the target, and notes this source's renames.
 */
static bool
find_columns(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	const char *table = script_format(&self->script, "%N", self->base);
	json_auto_t *names = shared_names_load(follower->target, follower->name, error);
	scoped_result PGresult *oid =
		names != NULL ? conn_select(follower->target, error, "SELECT to_regclass($1)::oid", table)
					  : NULL;

	desc_foreach_member (oid != NULL ? self->want : NULL, wanted)
	{
		const Description *had = desc_member(self->base, wanted, "id");
		const char *own = arena_strdup(&follower->arena, desc_text(wanted, "name"));
		const char *present = shared_name(names, (Oid) result_int(oid, 0, 0),
										  had != NULL ? desc_text(had, "name") : own);
		bool renames =
			had != NULL && !desc_same(had, wanted, "name") && !desc_flag(wanted, "inherited");

		if (renames && !shared_names_set(follower->target, follower->name, table, present,
										 self->done_already ? own : NULL, error))
			return false;
		if (!renames || self->done_already)
			desc_set(wanted, "name", arena_strdup(&follower->arena, present));
	}
	desc_foreach_member (oid != NULL ? self->base : NULL, had)
		desc_set(had, "name",
				 arena_strdup(&follower->arena, shared_name(names, (Oid) result_int(oid, 0, 0),
															desc_text(had, "name"))));
	return oid != NULL;
}

static const char *
relation_of(DdlReplay *self)
{
	const Description *either = self->want != NULL ? self->want : self->base;

	return desc_kind(either) == DESC_TABLE ? script_format(&self->script, "%N", either) : NULL;
}

static DigestText
digest_change(json_t *from, json_t *to)
{
	json_auto_t *both = json_pack("[OO]", from, to);
	scoped_text char *text = json_dumps(both, JSON_SORT_KEYS);

	return mask_digest(text);
}

/* Whether a column or a label has a new name. */
static bool
renames_member(const ObjectChange *object)
{
	desc_foreach_member (object->before, had)
	{
		const Description *has = desc_member(object->after, had, "id");

		if (has != NULL && !desc_same(had, has, "name"))
			return true;
	}
	return false;
}

/* While this source lagged, its labels may have stood for others on the target. */
static bool
copy_enum_users(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	scoped_result PGresult *type =
		conn_select(follower->target, error, "SELECT to_regtype($1)::oid",
					script_format(&self->script, "%N", self->want));
	scoped_result PGresult *tables =
		type != NULL ? conn_select(follower->target, error, type_users_sql, result_text(type, 0, 0))
					 : NULL;

	for (int row = 0; row < PQntuples(tables); row++)
	{
		scoped_result PGresult *names = conn_select(
			follower->target, error,
			"SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
			" WHERE c.oid IN (SELECT $1::regclass UNION SELECT pg_partition_ancestors($1))",
			result_text(tables, row, 0));

		if (names == NULL)
			return false;
		for (int level = 0; level < PQntuples(names); level++)
		{
			TableName name = {result_text(names, level, 0), result_text(names, level, 1)};

			if (!copy_again_target(follower, name, error))
				return false;
		}
	}
	return tables != NULL;
}

/* The last source does not tighten a rule that another has since loosened again. */
static bool
check_undone(DdlReplay *self, const DigestText *opposite, Error *error)
{
	DdlFollower *follower = self->follower;
	Turn turn;

	if (!shared_ddl_look(follower->target, follower->name, opposite->text, NULL, &follower->arena,
						 &turn, error))
		return false;
	self->done_already |= !turn.first;
	return true;
}

bool
replay_take_turn(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	json_auto_t *before = essence_of(self->base, self->want);
	json_auto_t *after = essence_of(self->want, self->base);
	DigestText opposite = digest_change(after, before);
	Timing timing = choose_timing(self, before, after);
	Turn turn = {0};

	self->digest = digest_change(before, after);
	if (!shared_ddl_look(follower->target, follower->name, self->digest.text, relation_of(self),
						 &follower->arena, &turn, error))
		return false;
	self->done_already = timing == WITH_FIRST ? !turn.first : timing == WITH_LAST && !turn.last;
	if (self->done_already && desc_kind(self->want) == DESC_ENUM && renames_member(self->object))
		return copy_enum_users(self, error);
	if (relation_of(self) == NULL)
		return true;
	if (timing == WITH_LAST && self->want != NULL && desc_same(self->base, self->want, "bound") &&
		!check_undone(self, &opposite, error))
		return false;
	self->done_already &= self->base != NULL || turn.table.name != NULL;
	find_table(self, &turn);
	return self->base == NULL || self->want == NULL || find_columns(self, error);
}

bool
replay_end_turn(DdlReplay *self, Error *error)
{
	const ObjectChange *object = self->object;
	bool renames = relation_of(self) != NULL && object->before != NULL && object->after != NULL &&
				   (renames_member(object) ||
					!table_name_equal(desc_relation(object->before), desc_relation(object->after)));

	return shared_ddl_count(self->follower->target, self->follower->name, self->digest.text,
							relation_of(self), renames, error);
}

/* One that this source has dropped and the others still have gives up its name. */
static bool
free_name(DdlReplay *self, const char *table, const char *name, Error *error)
{
	DdlFollower *follower = self->follower;
	scoped_text char *aside = NULL;

	if (!shared_ddl_find_dropped(follower->target, follower->name, table, name, &aside, error))
		return false;
	if (aside == NULL)
		return true;
	json_decref(self->lookup.found);
	self->lookup.found = NULL;
	return shared_names_keep(follower->target, follower->name, table, name, error) &&
		   conn_run(follower->target, error,
					script_format(&self->script, "ALTER TABLE %s RENAME COLUMN %I TO %I", table,
								  name, aside)) &&
		   replay_find(self, error);
}

static bool
prepare_column(DdlReplay *self, const char *table, const Description *wanted, Error *error)
{
	DdlFollower *follower = self->follower;
	const Description *had = desc_member(self->base, wanted, "id");

	if (desc_same(had, wanted, "name") || desc_flag(wanted, "inherited"))
		return true;
	return free_name(self, table, desc_text(wanted, "name"), error) &&
		   (had == NULL || shared_names_keep(follower->target, follower->name, table,
											 desc_text(had, "name"), error));
}

bool
replay_share_columns(DdlReplay *self, Error *error)
{
	const char *rows = replay_own_rows(self);
	const char *table = self->lookup.found != NULL && rows[0] != '\0'
							? script_format(&self->script, "%N", self->lookup.found)
							: NULL;

	desc_foreach_member (table != NULL ? self->want : NULL, wanted)
	{
		const char *value = desc_text(wanted, "missing");
		const char *name = desc_text(wanted, "name");
		Delta column;

		if (!self->done_already && !prepare_column(self, table, wanted, error))
			return false;
		column = delta_member((Delta){self->lookup.found, self->base, self->want}, wanted);
		if (column.have == NULL || desc_flag(wanted, "added") || desc_flag(wanted, "generated"))
			continue;
		if (column.base != NULL && !self->done_already && !desc_flag(wanted, "inherited") &&
			!desc_same(column.base, wanted, "cast"))
			script_add(
				&self->script, STATEMENT_NOTE,
				"other sources' values of \"%s\" in %s are merely cast until they have this change too",
				name, replay_label(self, self->want));

		/* After a rewrite the values come with the copy. */
		if (desc_member(self->object->before, wanted, "id") == NULL &&
			!desc_flag(wanted, "identity") && self->tracking.status == TABLE_READY &&
			(value != NULL || !desc_flag(column.have, "not_null")))
			script_require(
				&self->script,
				"UPDATE ONLY %s SET %I = %L %s AND %I::text IS DISTINCT FROM %L::%s::text", table,
				name, value, rows, name, value, desc_text(column.have, "cast"));
	}
	return true;
}
