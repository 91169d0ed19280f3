/*
 * Judges the DDL that the target goes without. Nothing is passed over that rows depend on. Of the
 * rest, a loss is minor if it is the user's own choice or can only narrow access, and else grave.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/follower.h"
#include "schema/ddl_mapping.h"

#define DEPENDENTS_EXIST "2BP01"
#define UNDEFINED_COLUMN "42703"
#define OF_LARGE_OBJECT " of large object"

/* A table, column, function, schema or other object, or an extension's files. */
static bool
lacks_something(const Error *error)
{
	static const char *const codes[] = {"42P01", "42703", "42704", "42883", "3F000", "58P01"};

	for (size_t i = 0; i < lengthof(codes); i++)
	{
		if (error_is(error, codes[i]))
			return true;
	}
	return false;
}

/* A column that is generated from an excluded one is missing, though the config does not name it.
 */
static bool
is_left_out_by_config(DdlFollower *follower, const Description *desc, const Error *failure)
{
	json_auto_t *local = ddl_mapping_object(follower->mapping, &follower->arena, desc);
	bool left_out = desc_flag(local, "optional") || desc_flag(local, "withheld");

	if (left_out || !desc_is_part(desc) || !error_is(failure, UNDEFINED_COLUMN))
		return left_out;
	return mapping_plan(follower->mapping, desc_lineage(&follower->arena, desc))
			   .exclude_columns.count > 0;
}

static Loss
loss_of_object(DdlFollower *follower, const ObjectChange *object, const Error *failure)
{
	DescKind kind = desc_kind(object->after);

	if (kind == DESC_STATISTICS || (kind == DESC_INDEX && !desc_flag(object->after, "unique")))
		return LOSS_MINOR;
	/* An old definition stays in force. And without a restrictive policy, the others allow more. */
	if (object->before != NULL || kind == DESC_POLICY)
		return LOSS_GRAVE;
	if (kind == DESC_VIEW || kind == DESC_MATVIEW)
		return LOSS_MINOR;
	return is_left_out_by_config(follower, object->after, failure) ? LOSS_MINOR : LOSS_GRAVE;
}

Loss
loss_of_change(DdlFollower *follower, const ObjectChange *object, const Error *failure)
{
	DescKind kind = desc_kind(object->after != NULL ? object->after : object->before);

	if (kind == DESC_TABLE || (kind == DESC_FUNCTION && desc_flag(object->after, "definer")))
		return LOSS_NONE;

	/* Many of these need a superuser, or something that only the source's server has. */
	if (error_is_refusal(failure) &&
		(kind == DESC_OTHER || kind == DESC_DEFAULT_PRIVILEGES || kind == DESC_FOREIGN_TABLE))
		return object->after != NULL ? loss_of_object(follower, object, failure) : LOSS_MINOR;

	/* Something of the target's own needs it. */
	if (object->after == NULL)
		return error_is(failure, DEPENDENTS_EXIST) && kind != DESC_CONSTRAINT && kind != DESC_INDEX
				   ? LOSS_MINOR
				   : LOSS_NONE;

	/* A change of these is a change of the values that tables hold. */
	if (object->before != NULL && (kind == DESC_ENUM || kind == DESC_COMPOSITE))
		return LOSS_NONE;
	if (lacks_something(failure) || (kind == DESC_EXTENSION && error_is_refusal(failure)))
		return loss_of_object(follower, object, failure);
	return LOSS_NONE;
}

static bool
is_outside_config(const Mapping *mapping, const json_t *schemas)
{
	foreach_json (schema, schemas)
	{
		if (!json_is_string(schema) ||
			!mapping_excludes(mapping, (TableName){json_string_value(schema), ""}))
			return false;
	}
	return json_array_size(schemas) > 0;
}

Loss
loss_of_command(const DdlFollower *follower, const json_t *record, const char *warning)
{
	/* A warning starts with its command's tag. That of a failed recording has a comma after it. */
	static const char *const minor[] = {"GRANT of",
										"COMMENT of",
										"CREATE PUBLICATION of",
										"ALTER PUBLICATION of",
										"DROP PUBLICATION of",
										"CREATE SUBSCRIPTION of",
										"ALTER SUBSCRIPTION of",
										"DROP SUBSCRIPTION of",
										"DROP AGGREGATE of",
										"DROP COLLATION of",
										"DROP OPERATOR of"};

	const char *object = strstr(warning, " of ");

	/* Cutover brings each large object as it is then, with its owner, privileges and comment. */
	if (object != NULL && strncmp(object, OF_LARGE_OBJECT, strlen(OF_LARGE_OBJECT)) == 0)
		return LOSS_NONE;
	for (size_t i = 0; i < lengthof(minor); i++)
	{
		if (strncmp(warning, minor[i], strlen(minor[i])) == 0)
			return LOSS_MINOR;
	}
	return is_outside_config(follower->mapping, json_object_get(record, "schemas")) ? LOSS_MINOR
																					: LOSS_GRAVE;
}
