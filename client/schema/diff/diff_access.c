/*
 * Owners and privileges. The target may lack a role, so these statements are optional. But a REVOKE
 * that fails leaves the target more open than the source.
 */
#include "postgres_fe.h"

#include "schema/diff/diff.h"

typedef enum Grant
{
	GRANT_NONE,
	GRANT_PLAIN,
	GRANT_WITH_OPTION
} Grant;

/* The form of statement that follows those which lead to each Grant. */
#define REVOKE_OPTION (GRANT_WITH_OPTION + 1)

static const struct
{
	char letter;
	const char *name;
} privileges[] = {{'r', "SELECT"},	 {'a', "INSERT"},	  {'w', "UPDATE"},	{'d', "DELETE"},
				  {'D', "TRUNCATE"}, {'x', "REFERENCES"}, {'t', "TRIGGER"}, {'m', "MAINTAIN"},
				  {'X', "EXECUTE"},	 {'U', "USAGE"},	  {'C', "CREATE"}};

/* How the server treats the privileges on a kind of object. */
typedef struct AclKind
{
	const char *keyword;
	const char *default_type; /* as pg_default_acl.defaclobjtype */
	const char *of_owner;	  /* without MAINTAIN, which not every version has */
	const char *of_public;
} AclKind;

/* The keyword is NULL for a kind that has no privileges. */
static AclKind
acl_kind(const Description *object)
{
	DescKind kind = desc_kind(object);

	if (kind == DESC_DEFAULT_PRIVILEGES)
		return (AclKind){desc_text(object, "name"), "", "", ""};
	if (desc_is(object, "keyword", "AGGREGATE"))
		return (AclKind){"FUNCTION", "f", "X", "X"};
	if (desc_is(object, "keyword", "SERVER"))
		return (AclKind){"FOREIGN SERVER", "", "U", ""};
	if (desc_is(object, "keyword", "FOREIGN DATA WRAPPER"))
		return (AclKind){desc_keyword(object), "", "U", ""};
	if (desc_is(object, "keyword", "LANGUAGE") || desc_is(object, "keyword", "TYPE"))
		return (AclKind){desc_keyword(object), desc_is(object, "keyword", "TYPE") ? "T" : "", "U",
						 "U"};
	if (kind == DESC_SCHEMA)
		return (AclKind){"SCHEMA", "n", "UC", ""};
	if (kind >= DESC_ENUM && kind <= DESC_COMPOSITE)
		return (AclKind){desc_keyword(object), "T", "U", "U"};
	if (kind == DESC_FUNCTION)
		return (AclKind){"ROUTINE", "f", "X", "X"};
	if (kind == DESC_SEQUENCE)
		return (AclKind){"SEQUENCE", "S", "rwU", ""};
	if (kind >= DESC_TABLE && kind <= DESC_MATVIEW)
		return (AclKind){"TABLE", "r", "arwdDxt", ""};
	return (AclKind){NULL, "", "", ""};
}

/* What follows ON in a GRANT. */
static const char *
granted_object(Script *script, const Description *object)
{
	const char *keyword = acl_kind(object).keyword;

	if (desc_kind(object) == DESC_DEFAULT_PRIVILEGES)
		return keyword;
	if (desc_is(object, "keyword", "AGGREGATE"))
		return script_format(script, "%s %I.%I(%s)", keyword, desc_text(object, "schema"),
							 desc_text(object, "bare"), desc_text(object, "arguments"));
	if (desc_kind(object) == DESC_OTHER)
		return script_format(script, "%s %s", keyword, desc_text(object, "name"));
	return script_format(script, "%s %N", keyword, object);
}

/* What comes before GRANT or REVOKE. */
static const char *
grant_prefix(Script *script, const Description *object)
{
	if (desc_kind(object) != DESC_DEFAULT_PRIVILEGES)
		return "";
	return script_format(script,
						 desc_flag(object, "schema")
							 ? "ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I "
							 : "ALTER DEFAULT PRIVILEGES FOR ROLE %I ",
						 desc_text(object, "role"), desc_text(object, "schema"));
}

static void
diff_owner(Script *script, Delta delta)
{
	const char *owner = desc_text(delta.want, "owner");

	/* Left to the applying role, it would lend that role's rights to whoever wrote it. */
	bool lends_rights = desc_flag(delta.want, "definer");

	if (owner == NULL || desc_is(delta.have, "owner", owner) ||
		(delta.have == NULL && strcmp(owner, script->target.role) == 0))
		return;
	if (delta_changed(delta, "owner") || (lends_rights && delta_changed(delta, "definition")))
		script_add(script, lends_rights ? STATEMENT_REQUIRED : STATEMENT_OPTIONAL,
				   "ALTER %s OWNER TO %I", diff_reference(script, delta.want), owner)
			->role = arena_strdup(script->arena, owner);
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

/* "defaults" are what this grantee has while the object has no list of privileges. */
static Grant
grant_of(Arena *arena, const Description *desc, const char *defaults, const char *grantee,
		 char letter)
{
	const json_t *acl = json_object_get(desc, "acl");
	Grant grant = GRANT_NONE;

	if (acl == NULL)
		return strchr(defaults, letter) != NULL ? GRANT_PLAIN : GRANT_NONE;
	foreach_json (entry, acl)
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
			 const char *grantee, bool cleared)
{
	static const char *const formats[] = {"%sREVOKE %s ON %s FROM %s", "%sGRANT %s ON %s TO %s",
										  "%sGRANT %s ON %s TO %s WITH GRANT OPTION",
										  "%sREVOKE GRANT OPTION FOR %s ON %s FROM %s"};
	const char *lists[lengthof(formats)] = {0};
	/* A privilege is left alone where this differs from what is wanted. */
	const Description *unless = json_object_get(delta.want, "unless");
	AclKind kind = acl_kind(object);
	bool owns = column == NULL && desc_is(object, "owner", grantee);
	const char *defaults = owns ? kind.of_owner : grantee[0] == '\0' ? kind.of_public : "";

	for (size_t i = 0; i < lengthof(privileges); i++)
	{
		char letter = privileges[i].letter;
		Grant want = grant_of(script->arena, delta.want, defaults, grantee, letter);
		Grant have =
			grant_of(script->arena, delta.have, cleared && !owns ? "" : defaults, grantee, letter);
		size_t form =
			want == GRANT_PLAIN && have == GRANT_WITH_OPTION ? REVOKE_OPTION : (size_t) want;

		if (unless != NULL && want != grant_of(script->arena, unless, defaults, grantee, letter))
			continue;
		if (want != have &&
			(cleared || want != grant_of(script->arena, delta.base, defaults, grantee, letter)) &&
			(letter != 'm' ||
			 (script->target.version >= 170000 && !owns && !script->ignores_maintain)))
			lists[form] = script_join(script, lists[form],
									  script_format(script, column != NULL ? "%s (%I)" : "%s",
													privileges[i].name, column));
	}
	for (size_t form = 0; form < lengthof(formats); form++)
	{
		DdlStatement *statement;
		const char *sql;

		if (lists[form] == NULL)
			continue;
		sql = script_format(script, formats[form], grant_prefix(script, object), lists[form],
							granted_object(script, object),
							grantee[0] != '\0' ? script_format(script, "%I", grantee) : "PUBLIC");
		statement = (form == GRANT_NONE || form == REVOKE_OPTION) && !owns
						? script_append_grave(script, sql)
						: script_append(script, STATEMENT_OPTIONAL, sql);
		statement->role = grantee[0] != '\0' ? arena_strdup(script->arena, grantee) : NULL;
	}
}

/*
 * An owner's privileges on its own object move with the ownership. The applying role keeps all of
 * its own, since it has rows to write.
 */
static bool
is_left_alone(const Script *script, Delta delta, const char *grantee)
{
	bool owns = desc_is(delta.want, "owner", grantee);

	if (delta.base != NULL && owns != desc_is(delta.base, "owner", grantee))
		return true;
	return owns && strcmp(grantee, script->target.role) == 0;
}

/*
 * Of the object, or with "column" of that column, whose delta this then is. "cleared" says that
 * only the owner has any on the target.
 */
static void
diff_privileges(Script *script, Delta delta, const Description *object, const char *column,
				bool cleared)
{
	const Description *const sides[] = {delta.base, delta.want};
	json_auto_t *grantees = NULL;
	const char *grantee;
	const json_t *entry;
	size_t index;

	if (!cleared && desc_same(delta.base, delta.want, "acl"))
		return;
	grantees = json_pack("{sn}", "");
	if (desc_text(delta.want, "owner") != NULL)
		json_object_set_new(grantees, desc_text(delta.want, "owner"), json_null());
	for (size_t i = 0; i < lengthof(sides); i++)
	{
		json_array_foreach (json_object_get(sides[i], "acl"), index, entry)
		{
			const char *letters;

			json_object_set_new(grantees, read_item(script->arena, entry, &letters), json_null());
		}
	}
	json_object_foreach (grantees, grantee, entry)
	{
		if (!is_left_alone(script, delta, grantee))
			diff_grantee(script, delta, object, column, grantee, cleared);
	}
}

void
diff_default_privileges(Script *script, Delta delta)
{
	const Description *object = delta.want != NULL ? delta.want : delta.have;
	json_auto_t *initial = json_pack("{sO*}", "acl", json_object_get(object, "initial"));
	json_auto_t *reset = NULL;
	const Description *have = delta.have != NULL ? delta.have : initial;
	const Description *want = delta.want != NULL ? delta.want : initial;
	const DdlStatement *last;

	diff_privileges(script, (Delta){have, delta.base != NULL ? delta.base : initial, want}, object,
					NULL, false);
	if (script->streamed)
		return;

	/* What the target has changed and the source has not may be the target's own. */
	last = script->last;
	reset = json_pack("{sO* sO}", "acl", json_object_get(object, "initial"), "unless", want);
	diff_privileges(script, (Delta){have, have, reset}, object, NULL, false);
	for (DdlStatement *made = last != NULL ? last->next : script->first; made != NULL;
		 made = made->next)
	{
		made->kind = STATEMENT_SURPLUS;
		made->loss = LOSS_NONE;
	}
}

/*
 * Undoes what the target's default privileges may have done to an object that was just made, and
 * says whether there are any. The sequence of an identity column has its table's owner already.
 */
static bool
clear_default_privileges(Script *script, const Description *object)
{
	AclKind kind = acl_kind(object);
	const json_t *roles = json_object_get(script->target.default_grantees, kind.default_type);
	const char *list = "PUBLIC";

	if (roles == NULL)
		return false;
	foreach_json (role, roles)
	{
		const char *name = json_string_value(role);

		if (!desc_is(object, "owner", name) && strcmp(name, script->target.role) != 0)
			list = script_join(script, list, script_format(script, "%I", name));
	}
	script_protect(script, "REVOKE ALL ON %s FROM %s", granted_object(script, object), list);
	if (!desc_flag(object, "identity"))
		script_add(script, STATEMENT_OPTIONAL, "GRANT ALL ON %s TO CURRENT_USER",
				   granted_object(script, object));
	return true;
}

static void
diff_column_privileges(Script *script, Delta delta)
{
	desc_foreach_member (delta.want, wanted)
	{
		Delta column;

		if (!desc_flag(wanted, "acl") && !desc_flag(desc_member(delta.base, wanted, "id"), "acl"))
			continue;
		column = delta_member(delta, wanted);
		if (column.have != NULL || column.base == NULL)
			diff_privileges(script, column, delta.want, desc_text(wanted, "name"), false);
	}
}

void
diff_access(Script *script, Delta delta)
{
	bool is_new = delta.have == NULL || (delta.base == NULL && desc_flag(delta.want, "identity"));
	bool has_privileges = acl_kind(delta.want).keyword != NULL;
	bool cleared = is_new && has_privileges && clear_default_privileges(script, delta.want);

	if (!desc_flag(delta.want, "identity"))
		diff_owner(script, delta);
	if (!has_privileges)
		return;
	diff_privileges(script, cleared ? (Delta){.want = delta.want} : delta, delta.want, NULL,
					cleared);
	/* Last, since a REVOKE on a table takes that privilege from its columns too. */
	diff_column_privileges(script, delta);
}

/* ALL, as an older server's dump writes it, has given more than was meant. */
static void
revoke_maintain(Script *script, const Description *have)
{
	foreach_json (entry, json_object_get(have, "acl"))
	{
		const char *letters;
		const char *grantee = read_item(script->arena, entry, &letters);

		if (strchr(letters, 'm') != NULL && !desc_is(have, "owner", grantee))
			script_add(script, STATEMENT_QUIET, "REVOKE MAINTAIN ON TABLE %N FROM %s", have,
					   grantee[0] != '\0' ? script_format(script, "%I", grantee) : "PUBLIC");
	}
}

/* With the target's own as the base, every difference counts. */
void
diff_present_access(Script *script, Delta delta)
{
	const DdlStatement *before = script->last;
	const char *owner = desc_text(delta.have, "owner");
	bool revoked = false;

	if (!desc_flag(delta.want, "identity"))
		diff_owner(script, delta);
	if (acl_kind(delta.want).keyword == NULL)
		return;
	diff_privileges(script, (Delta){delta.have, delta.have, delta.want}, delta.want, NULL, false);
	/* The target's owner loses all of its privileges with the ownership. */
	if (owner != NULL && !desc_is(delta.want, "owner", owner) &&
		strcmp(owner, script->target.role) != 0)
		diff_grantee(script, (Delta){.want = delta.want}, delta.want, NULL, owner, false);
	if (script->ignores_maintain)
		revoke_maintain(script, delta.have);

	/* A REVOKE on a table takes that privilege from its columns too. */
	for (const DdlStatement *made = before != NULL ? before->next : script->first; made != NULL;
		 made = made->next)
		revoked |= made->loss == LOSS_GRAVE;
	desc_foreach_member (delta.want, wanted)
	{
		const Description *had = desc_member(delta.have, wanted, "name");

		diff_privileges(script, (Delta){had, had, wanted}, delta.want, desc_text(wanted, "name"),
						false);
		if (revoked && desc_flag(had, "acl") && desc_same(had, wanted, "acl"))
			diff_privileges(script, (Delta){.want = wanted}, delta.want, desc_text(wanted, "name"),
							false);
	}
}
