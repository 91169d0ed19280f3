#include "postgres_fe.h"

#include "schema/diff/diff.h"
#include "schema/spelling.h"
#include "schema/rename.h"
#include "schema/diff/comparison.h"
#include "state/notes.h"
#include "access/transam.h"
#include "schema/ddl_mapping.h"

static bool
is_view(const Description *desc)
{
	return desc_kind(desc) == DESC_VIEW || desc_kind(desc) == DESC_MATVIEW;
}

/* Whether the target's columns are the first of the source's, as CREATE OR REPLACE demands. */
static bool
can_replace_view(const Description *have, const Description *want)
{
	desc_foreach_member (have, column)
	{
		const Description *wanted = json_array_get(json_object_get(want, "members"), column_index);

		if (!desc_same(column, wanted, "name") || !desc_same(column, wanted, "type"))
			return false;
	}
	return true;
}

static bool
has_other_types(const Description *have, const Description *want)
{
	desc_foreach_member (have, column)
	{
		const Description *wanted = desc_member(want, column, "name");

		if (wanted != NULL &&
			(!desc_same(column, wanted, "type") || !desc_same(column, wanted, "collation")))
			return true;
	}
	return false;
}

/* What holds no data of its own and cannot be altered into shape is dropped and made again. */
static bool
must_remake(const Holding *wanted, bool same_query)
{
	const Description *want = wanted->desc;
	const Description *have = wanted->twin->desc;

	if (desc_kind(want) == DESC_FUNCTION)
		return !desc_same(have, want, "result");
	if (!is_view(want))
		return false;
	for (const Need *need = wanted->twin->needs; need != NULL; need = need->next)
	{
		const Holding *needed = need->holding->twin;

		if (needed != NULL && (needed->retyped || needed->absent))
			return true;
	}
	return !can_replace_view(have, want) || (desc_kind(want) == DESC_MATVIEW && !same_query);
}

/* Whether its rows are written to one of its ancestors, which the target has laid out otherwise. */
static bool
goes_to_ancestor(const Comparison *self, const Description *want)
{
	Lineage lineage = desc_lineage(self->arena, want);

	foreach_item (table, self->tracked.tables, self->tracked.count)
	{
		bool below = table->oid == desc_int(want, "id");

		for (int i = 1; desc_flag(want, "partition_by") && i < table->lineage.count; i++)
			below |= table_name_equal(mapping_target_table(self->mapping, table->lineage.names[i]),
									  lineage.names[0]);
		for (int i = 1; below && table->status != TABLE_IGNORED && i < lineage.count; i++)
		{
			if (table_name_equal(lineage.names[i], table->target))
				return true;
		}
	}
	return false;
}

/* For what the target lacks. */
static bool
is_waived(const Comparison *self, const Holding *wanted, const Holding *unit)
{
	const Description *want = wanted->desc;

	if (unit != NULL && unit->waived)
		return true;
	if (desc_kind(want) == DESC_TABLE)
		return desc_flag(want, "bound") && goes_to_ancestor(self, want);
	if (desc_flag(want, "maintain") && self->script->target.version < 170000)
		return true;
	for (const Need *need = wanted->needs; need != NULL; need = need->next)
	{
		if (need->holding->waived)
			return true;
	}
	return desc_kind(want) != DESC_POLICY && (wanted->blocked || desc_flag(want, "withheld"));
}

/* Whether their definitions differ only in what the mapping or the version has done to them. */
static bool
is_respelled(const Comparison *self, const Description *want, const Description *have)
{
	if (desc_kind(want) == DESC_OTHER)
		return desc_flag(want, "opaque") || desc_flag(have, "opaque") ||
			   (self->other_version && desc_flag(want, "loose") && desc_flag(have, "loose") &&
				spelling_same_sql(desc_text(want, "loose"), desc_text(have, "loose")));
	if (is_view(want) && desc_flag(want, "inexact"))
		return json_array_size(json_object_get(have, "members")) ==
			   json_array_size(json_object_get(want, "members"));
	return desc_flag(want, "renames") &&
		   rename_same_sql(self->mapping, desc_text(want, "definition"),
						   desc_text(have, "definition"));
}

static bool
match(Comparison *self, Conn *target, Holding *wanted, Error *error)
{
	Description *want = wanted->desc;
	Holding *unit = desc_flag(want, "relation")
						? inventory_find(&self->source, desc_relation_key(self->arena, want))
						: NULL;
	json_auto_t *aligned = NULL;
	const Description *have;

	wanted->twin = inventory_find(&self->target, desc_key(self->arena, want));
	wanted->absent = wanted->twin == NULL || (desc_is_part(want) && unit != NULL && unit->absent);
	if (wanted->twin == NULL)
	{
		wanted->waived = is_waived(self, wanted, unit);
		return true;
	}
	wanted->twin->twin = wanted;
	have = wanted->twin->desc;
	aligned = json_deep_copy(want);
	if (is_respelled(self, want, have))
		desc_set(aligned, "definition", desc_text(have, "definition"));
	else if (!desc_flag(want, "renames") && !equivalent_align(target, aligned, have, error))
		return false;
	wanted->retyped = desc_is_table(want) && has_other_types(have, want);
	wanted->absent |= must_remake(wanted, desc_same(aligned, have, "definition"));
	if (!wanted->absent)
		json_object_update(want, aligned);
	return true;
}

/* What tells a constraint or an index from the others of its table, if its name does not. */
static const char *
role_key(Comparison *self, const Holding *holding)
{
	const Description *desc = holding->desc;

	if (holding->twin != NULL ||
		(desc_kind(desc) != DESC_CONSTRAINT && desc_kind(desc) != DESC_INDEX))
		return NULL;
	return arena_printf(self->arena, "%s %s %d %s", desc_relation_key(self->arena, desc),
						desc_keyword(desc), desc_flag(desc, "unique"),
						desc_is(desc, "type", "p")
							? "p"
							: spelling_unquoted(self->arena, desc_text(desc, "definition")));
}

/* A primary key is the same one whatever it is called, and so is a key or an index of the same
 * definition. The script uses the target's name for it, until write_renames. */
static void
match_by_role(Comparison *self)
{
	json_auto_t *unmatched = json_object();

	for (int i = 0; i < self->target.count; i++)
	{
		const char *key = role_key(self, self->target.holdings[i]);

		if (key != NULL)
			json_object_set_new(unmatched, key, json_integer(i));
	}
	for (int i = 0; i < self->source.count; i++)
	{
		Holding *wanted = self->source.holdings[i];
		const char *key = role_key(self, wanted);

		if (key == NULL || json_object_get(unmatched, key) == NULL)
			continue;
		wanted->twin = self->target.holdings[desc_int(unmatched, key)];
		wanted->twin->twin = wanted;
		wanted->absent = wanted->waived = false;
		wanted->source_name = arena_strdup(self->arena, desc_text(wanted->desc, "name"));
		desc_set(wanted->desc, "name", desc_text(wanted->twin->desc, "name"));
		json_object_del(unmatched, key);
	}
}

static bool
is_surplus(Comparison *self, const Holding *had)
{
	const Description *have = had->desc;
	const Holding *unit;

	if (had->twin != NULL || desc_kind(have) <= DESC_EXTENSION ||
		inventory_leaves_out(&self->source, desc_key(self->arena, have)))
		return false;
	if (!desc_flag(have, "schema"))
		return true;
	if (desc_is_part(have))
	{
		unit = inventory_find(&self->target, desc_relation_key(self->arena, have));
		return unit != NULL &&
			   (unit->twin != NULL ? !unit->twin->absent
								   : desc_is(have, "type", "f") && is_surplus(self, unit));
	}

	/* What the config would not take is none of this replication's business. */
	if (desc_flag(have, "relation") ||
		name_list_find(&self->mapping->schemas_from, desc_text(have, "schema")) >= 0)
		return false;
	return name_list_find(&self->mapping->schemas_to, desc_text(have, "schema")) >= 0 ||
		   mapping_includes(self->mapping, desc_lineage(self->arena, have));
}

/* Views and parts go before the changes, which they could block; the rest after, when unused. */
static void
write_drops(Comparison *self, bool first)
{
	for (int i = self->target.count - 1; i >= 0; i--)
	{
		const Holding *had = self->target.holdings[i];
		const DdlStatement *last = self->script->last;
		bool remade = had->twin != NULL && had->twin->absent && !desc_is_part(had->desc);

		if (remade && first)
			diff_drop(self->script, STATEMENT_REQUIRED, had->desc);
		else if (first == (desc_kind(had->desc) >= DESC_TABLE) && is_surplus(self, had))
			diff_drop(self->script, STATEMENT_SURPLUS, had->desc);
		weigh_statements(self, last, remade ? had->twin : had, !remade);
	}
}

static void
find_schemas(Comparison *self)
{
	for (int i = 0; i < self->target.count; i++)
	{
		if (desc_kind(self->target.holdings[i]->desc) == DESC_SCHEMA)
			json_object_set_new(self->schemas, desc_text(self->target.holdings[i]->desc, "name"),
								json_true());
	}
	for (int i = 0; i < self->source.count; i++)
	{
		const DdlStatement *last = self->script->last;
		const Description *want = self->source.holdings[i]->desc;
		const char *name = desc_text(want, desc_kind(want) == DESC_SCHEMA ? "name" : "schema");

		if (desc_kind(want) == DESC_EXTENSION && self->source.holdings[i]->absent)
			name = desc_text(want, "home");
		if (name == NULL || desc_flag(want, "optional") || self->source.holdings[i]->waived ||
			json_object_get(self->schemas, name) != NULL || reserved_schema(name))
			continue;
		json_object_set_new(self->schemas, name, json_true());
		if (desc_kind(want) == DESC_SCHEMA)
			diff_object(self->script, (Delta){.want = want});
		else
			script_require(self->script, "CREATE SCHEMA %I", name);
		weigh_statements(self, last, self->source.holdings[i], false);
	}
}

/* A table that is made here is empty until it is copied, so nothing can refer to its rows yet. */
static bool
refers_to_new_table(Comparison *self, const Description *key)
{
	const json_t *pair = json_array_get(json_object_get(key, "references"), 0);
	TableName name = mapping_target_table(self->mapping,
										  (TableName){json_string_value(json_array_get(pair, 0)),
													  json_string_value(json_array_get(pair, 1))});
	json_auto_t *table = json_pack("{ssss}", "schema", name.schema, "name", name.name);
	const Holding *to = inventory_find(&self->source, desc_relation_key(self->arena, table));
	const Holding *from = inventory_find(&self->source, desc_relation_key(self->arena, key));

	return to != NULL && to->absent && from != NULL && !from->absent;
}

static bool
is_new_constraint(Comparison *self, const Description *index)
{
	json_auto_t *like = json_deep_copy(index);
	const Holding *constraint;

	desc_set(like, "kind", "constraint");
	constraint = inventory_find(&self->source, desc_key(self->arena, like));
	return constraint != NULL && constraint->absent;
}

/* No pattern asks for it, and the target does not have its schema for another's sake. */
static bool
is_unasked(const Comparison *self, const Description *want)
{
	return desc_flag(want, "optional") &&
		   json_object_get(self->schemas, desc_text(want, "schema")) == NULL;
}

/* What a failed CREATE INDEX CONCURRENTLY has left holds the name. */
static void
drop_invalid_index(Comparison *self, const Description *want)
{
	for (int row = 0; desc_kind(want) == DESC_INDEX && row < PQntuples(self->invalid_indexes);
		 row++)
	{
		if (desc_is(want, "schema", result_text(self->invalid_indexes, row, 0)) &&
			desc_is(want, "name", result_text(self->invalid_indexes, row, 1)))
			script_require(self->script, "DROP INDEX %N", want);
	}
}

static void
write_object(Comparison *self, Holding *wanted)
{
	Description *want = wanted->desc;
	Delta delta = {.have = wanted->absent ? NULL : wanted->twin->desc, .want = want};
	Description *made = NULL;

	if (desc_kind(want) == DESC_SCHEMA ? wanted->absent : is_unasked(self, want))
		return;

	/* The copy makes an excluded parent, empty, since its child is defined by it. */
	if (delta.have != NULL &&
		json_equal(json_object_get(want, "all_parents"), json_object_get(delta.have, "inherits")))
		json_object_set(want, "inherits", json_object_get(want, "all_parents"));

	/* A partition gets it from its parent, under a name of the target's choosing. */
	if (desc_flag(want, "inherited") && (wanted->absent || !desc_flag(delta.have, "inherited")))
		return;
	if (desc_kind(want) == DESC_SEQUENCE)
	{
		made = diff_unowned_sequence(want);
		if (wanted->absent)
			diff_object(self->script, (Delta){.want = made});
		json_decref(made);
		return;
	}
	if (wanted->absent && desc_flag(want, "references") && !desc_flag(want, "partitioned") &&
		refers_to_new_table(self, want))
		json_object_set_new(want, "not_valid", json_true());

	/* The index of a constraint that has just been added is there, but has none of its settings. */
	if (wanted->absent && desc_flag(want, "constraint") && is_new_constraint(self, want))
	{
		static const char *const settings[] = {"replica_identity", "clustered", "options",
											   "comment"};

		made = json_deep_copy(want);
		for (size_t i = 0; i < lengthof(settings); i++)
			json_object_del(made, settings[i]);
		delta.have = made;
	}
	if (wanted->twin == NULL)
		drop_invalid_index(self, want);
	diff_object(self->script, delta);
	json_decref(made);
}

/* What had to wait for the tables, such as sequences' owning columns and materialized views' rows.
 */
static void
write_ending(Comparison *self, Holding *wanted)
{
	const Description *want = wanted->desc;
	json_auto_t *made = NULL;

	if (desc_kind(want) == DESC_MATVIEW && wanted->absent && desc_flag(want, "populated"))
	{
		script_set_subject(self->script, want);
		script_add(self->script, STATEMENT_OPTIONAL, "REFRESH MATERIALIZED VIEW %N", want);
		script_set_subject(self->script, NULL);
	}
	if (desc_kind(want) == DESC_TABLE && wanted->absent)
		diff_late_not_null(self->script, want);
	if (desc_kind(want) != DESC_SEQUENCE)
		return;
	made = diff_unowned_sequence(want);
	diff_object(self->script,
				(Delta){.have = wanted->absent ? made : wanted->twin->desc, .want = want});
	if (wanted->absent && desc_flag(want, "identity"))
		diff_access(self->script, (Delta){.want = want});
}

static void
write_each(Comparison *self, void (*write)(Comparison *self, Holding *wanted))
{
	foreach_item (wanted, self->source.holdings, self->source.count)
	{
		const DdlStatement *last = self->script->last;

		if (!(*wanted)->waived)
			write(self, *wanted);
		weigh_statements(self, last, *wanted, false);
	}
}

static const char *
name_key(Comparison *self, const Description *desc, const char *name)
{
	return script_format(self->script, "%I.%I", desc_text(desc, "schema"), name);
}

/* Indexes share their names with the other relations of their schema. */
static void
add_relation_names(Comparison *self, const Inventory *side, json_t *names)
{
	foreach_item (holding, side->holdings, side->count)
	{
		const Description *desc = (*holding)->desc;

		if (desc_kind(desc) == DESC_INDEX || desc_kind(desc) == DESC_COMPOSITE ||
			(desc_kind(desc) >= DESC_SEQUENCE && !desc_is_part(desc)))
			json_object_set_new_nocheck(names, name_key(self, desc, desc_text(desc, "name")),
										json_true());
	}
}

/* Whether the config sends a table of another name there, so that the source's names may not suit.
 */
static bool
is_mapped_table(const Comparison *self, TableName target)
{
	foreach_item (table, self->tracked.tables, self->tracked.count)
	{
		if (table_name_equal(table->target, target) &&
			!table_name_equal(mapping_target_table(self->mapping, table->lineage.names[0]),
							  (TableName){target.schema, table->lineage.names[0].name}))
			return true;
	}
	return false;
}

static void
write_rename(Comparison *self, const Holding *wanted, json_t *taken)
{
	const Description *have = wanted->twin->desc;
	const char *name = desc_text(have, "name");
	bool is_constraint = desc_kind(have) == DESC_CONSTRAINT;
	bool has_index = !is_constraint || desc_is(have, "type", "p") || desc_is(have, "type", "u") ||
					 desc_is(have, "type", "x");

	/* A partition's are named by the server, and a constraint renames its index. */
	if (desc_flag(have, "inherited") || desc_flag(wanted->desc, "inherited") ||
		desc_flag(have, "constraint") || desc_flag(wanted->desc, "constraint") ||
		is_mapped_table(self, desc_relation(have)))
		return;
	if (has_index)
	{
		/* The copy has then given it another name on purpose. */
		if (desc_flag(taken, name_key(self, have, wanted->source_name)))
			return;
		json_object_del(taken, name_key(self, have, name));
		json_object_set_new_nocheck(taken, name_key(self, have, wanted->source_name), json_true());
	}
	weigh_rename(self, wanted,
				 is_constraint
					 ? script_require(self->script, "ALTER TABLE %R RENAME CONSTRAINT %I TO %I",
									  have, name, wanted->source_name)
					 : script_require(self->script, "ALTER INDEX %N RENAME TO %I", have,
									  wanted->source_name));
}

/* An application knows them by name: in its migrations, in ON CONFLICT, and in the errors that it
 * handles. */
static void
write_renames(Comparison *self)
{
	json_auto_t *taken = json_object();

	add_relation_names(self, &self->target, taken);
	add_relation_names(self, &self->source, taken);
	for (int row = 0; row < PQntuples(self->invalid_indexes); row++)
		json_object_set_new_nocheck(taken,
									script_format(self->script, "%I.%I",
												  result_text(self->invalid_indexes, row, 0),
												  result_text(self->invalid_indexes, row, 1)),
									json_true());
	foreach_item (wanted, self->source.holdings, self->source.count)
	{
		if ((*wanted)->source_name != NULL)
			write_rename(self, *wanted, taken);
	}
}

static bool
write_script(Comparison *self, Conn *target, Error *error)
{
	bool ok = conn_run_script(target, "BEGIN; SET LOCAL synchronous_commit = off", error);

	for (int i = 0; ok && i < self->source.count; i++)
		ok = match(self, target, self->source.holdings[i], error);
	conn_rollback(target);
	if (!ok)
		return false;
	match_by_role(self);
	write_drops(self, true);
	find_schemas(self);
	write_each(self, write_object);
	write_each(self, write_ending);
	write_drops(self, false);
	write_renames(self);
	return script_respell(self->script, target, error);
}

bool
compare_schemas(Conn *source, Conn *target, const char *name, const ReplicationState *state,
				const Mapping *mapping, Script *script, Error *error)
{
	static const Mapping unchanged = {0};
	Comparison self = {.mapping = mapping,
					   .script = script,
					   .arena = script->arena,
					   .other_version = source->version / 10000 != target->version / 10000,
					   .schemas = json_object(),
					   .follows_ddl = state->follows_ddl,
					   .first_oid = FirstNormalObjectId};
	const char *database = PQdb(target->pg);
	bool ok = !state->exists || (tracked_load(target, name, &self.tracked, error) &&
								 state_first_oid(target, name, &self.first_oid, error) &&
								 state_list_skipped_objects(target, name, &self.skipped, error));

	script->ignores_maintain = source->version < 170000;
	ok = ok && script_target_load(target, true, &script->target, error) &&
		 script_target_load(source, true, &self.source_roles, error);
	ok = ok && (self.mapping = ddl_mapping_pin(mapping, self.arena, target, error)) != NULL;
	ok = ok && inventory_load(source, database, self.mapping, &self.source, error) &&
		 inventory_load(target, database, &unchanged, &self.target, error);
	if (ok)
		self.invalid_indexes = conn_select(
			target, error,
			"SELECT nspname, relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
			" JOIN pg_namespace n ON n.oid = relnamespace WHERE NOT indisvalid AND relkind = 'i'");
	ok = self.invalid_indexes != NULL && write_script(&self, target, error);
	PQclear(self.invalid_indexes);
	script_target_release(&script->target);
	script_target_release(&self.source_roles);
	inventory_free(&self.source);
	inventory_free(&self.target);
	tracked_free(&self.tracked);
	pg_free(self.skipped);
	json_decref(self.schemas);
	return ok;
}
