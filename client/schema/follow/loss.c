/*
 * Judges the DDL that the target goes without. Nothing is passed over that rows depend on.
 */
#include "postgres_fe.h"

#include "schema/follow/follower.h"

#define DEPENDENTS_EXIST "2BP01"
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

bool
loss_is_bearable(const ObjectChange *object, const Error *failure)
{
	DescKind kind = desc_kind(object->after != NULL ? object->after : object->before);

	if (kind == DESC_TABLE || (kind == DESC_FUNCTION && desc_flag(object->after, "definer")))
		return false;

	/* Many of these need a superuser, or something that only the source's server has. */
	if (error_is_refusal(failure) &&
		(kind == DESC_OTHER || kind == DESC_DEFAULT_PRIVILEGES || kind == DESC_FOREIGN_TABLE))
		return true;

	/* Something of the target's own needs it. */
	if (object->after == NULL)
		return error_is(failure, DEPENDENTS_EXIST) && kind != DESC_CONSTRAINT && kind != DESC_INDEX;

	/* A change of these is a change of the values that tables hold. */
	if (object->before != NULL && (kind == DESC_ENUM || kind == DESC_COMPOSITE))
		return false;
	return lacks_something(failure) || (kind == DESC_EXTENSION && error_is_refusal(failure));
}

/* Cutover brings each large object as it is then, with its owner, privileges and comment. */
Loss
loss_of_command(const char *warning)
{
	const char *object = strstr(warning, " of ");

	return object != NULL && strncmp(object, OF_LARGE_OBJECT, strlen(OF_LARGE_OBJECT)) == 0
			   ? LOSS_NONE
			   : LOSS_MINOR;
}
