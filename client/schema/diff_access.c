/*
 * Owners and privileges. The target may lack a role, so these statements are optional.
 */
#include "postgres_fe.h"

#include "schema/diff.h"

typedef enum Grant
{
	GRANT_NONE,
	GRANT_PLAIN,
	GRANT_WITH_OPTION
} Grant;

static const struct
{
	char letter;
	const char *name;
} privileges[] = {{'r', "SELECT"},	 {'a', "INSERT"},	  {'w', "UPDATE"},	{'d', "DELETE"},
				  {'D', "TRUNCATE"}, {'x', "REFERENCES"}, {'t', "TRIGGER"}, {'m', "MAINTAIN"},
				  {'X', "EXECUTE"},	 {'U', "USAGE"},	  {'C', "CREATE"}};

void
diff_owner(Script *script, Delta delta)
{
	const char *owner = desc_text(delta.want, "owner");

	/* Left to the applying role, it would lend that role's rights to whoever wrote it. */
	bool lends_rights = desc_flag(delta.want, "definer");

	if (owner == NULL || desc_is(delta.have, "owner", owner) ||
		(delta.have == NULL && strcmp(owner, script->role) == 0))
		return;
	if (delta_changed(delta, "owner") || (lends_rights && delta_changed(delta, "definition")))
		script_add(script, lends_rights ? STATEMENT_REQUIRED : STATEMENT_OPTIONAL,
				   "ALTER %s OWNER TO %I", diff_reference(script, delta.want), owner);
}

/* Splits "grantee=letters/grantor". PUBLIC is the empty name. */
static const char *
read_item(Arena *arena, const json_t *entry, const char **letters)
{
	const char *item = json_is_string(entry) ? json_string_value(entry) : "";
	char *grantee = arena_alloc0(arena, strlen(item) + 1);
	char *end = grantee;
	bool quoted = false;

	for (; *item != '\0' && (quoted || *item != '='); item++)
	{
		if (*item != '"' || (quoted && item[1] == '"' && *++item == '"'))
			*end++ = *item;
		else
			quoted = !quoted;
	}
	*letters = arena_strndup(arena, item, strcspn(item, "/"));
	return grantee;
}

static Grant
grant_of(Arena *arena, const Description *desc, const char *defaults, const char *grantee,
		 char letter)
{
	const json_t *acl = json_object_get(desc, "acl");
	Grant grant = GRANT_NONE;
	const json_t *entry;
	size_t index;

	if (acl == NULL)
		return grantee[0] == '\0' && strchr(defaults, letter) != NULL ? GRANT_PLAIN : GRANT_NONE;
	json_array_foreach (acl, index, entry)
	{
		const char *letters;

		if (strcmp(read_item(arena, entry, &letters), grantee) != 0)
			continue;
		letters = strchr(letters, letter);
		if (letters != NULL)
			grant = Max(grant, letters[1] == '*' ? GRANT_WITH_OPTION : GRANT_PLAIN);
	}
	return grant;
}

static void
diff_grantee(Script *script, Delta delta, const Description *object, const char *column,
			 const char *grantee)
{
	static const char *const formats[] = {"REVOKE %s ON %s %N FROM %s", "GRANT %s ON %s %N TO %s",
										  "GRANT %s ON %s %N TO %s WITH GRANT OPTION",
										  "REVOKE GRANT OPTION FOR %s ON %s %N FROM %s"};
	const char *lists[lengthof(formats)] = {0};
	DescKind kind = desc_kind(object);
	const char *defaults = kind == DESC_FUNCTION						 ? "X"
						   : kind >= DESC_ENUM && kind <= DESC_COMPOSITE ? "U"
																		 : "";

	for (size_t i = 0; i < lengthof(privileges); i++)
	{
		char letter = privileges[i].letter;
		Grant want = grant_of(script->arena, delta.want, defaults, grantee, letter);
		Grant have = grant_of(script->arena, delta.have, defaults, grantee, letter);
		size_t form = want == GRANT_PLAIN && have == GRANT_WITH_OPTION ? 3 : (size_t) want;

		if (want != have &&
			want != grant_of(script->arena, delta.base, defaults, grantee, letter) &&
			(letter != 'm' || script->version >= 170000))
			lists[form] = script_join(script, lists[form],
									  script_format(script, column != NULL ? "%s (%I)" : "%s",
													privileges[i].name, column));
	}
	for (size_t form = 0; form < lengthof(formats); form++)
	{
		if (lists[form] != NULL)
			script_add(script, STATEMENT_OPTIONAL, formats[form], lists[form],
					   kind >= DESC_TABLE ? "TABLE" : desc_keyword(object), object,
					   grantee[0] != '\0' ? script_format(script, "%I", grantee) : "PUBLIC");
	}
}

void
diff_privileges(Script *script, Delta delta, const Description *object, const char *column)
{
	const Description *const sides[] = {delta.base, delta.want};
	json_t *grantees;
	const char *grantee;
	const json_t *entry;
	size_t index;

	if (desc_same(delta.base, delta.want, "acl"))
		return;
	grantees = json_pack("{sn}", "");
	for (size_t i = 0; i < lengthof(sides); i++)
	{
		json_array_foreach (json_object_get(sides[i], "acl"), index, entry)
		{
			const char *letters;

			json_object_set_new(grantees, read_item(script->arena, entry, &letters), json_null());
		}
	}

	/* The owner's own privileges follow the ownership. */
	json_object_foreach (grantees, grantee, entry)
	{
		if (!desc_is(delta.want, "owner", grantee) && !desc_is(delta.base, "owner", grantee))
			diff_grantee(script, delta, object, column, grantee);
	}
	json_decref(grantees);
}
