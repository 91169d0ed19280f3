#include "postgres_fe.h"

#include "config/read_rules.h"
#include "config/values.h"

static bool
needs_by(Resolution use)
{
	return use == RESOLVE_MAX || use == RESOLVE_MAX_EQ || use == RESOLVE_MIN ||
		   use == RESOLVE_MIN_EQ;
}

static bool
read_resolution(Document *document, const Node *node, ConflictKind kind, Resolution *use)
{
	const char *names[RESOLUTIONS];
	StringInfoData allowed;
	int place;

	for (Resolution each = 0; each < RESOLUTIONS; each++)
		names[each] = resolution_name(each);
	place = value_keyword(document, node, conflict_name(kind), names, RESOLUTIONS);
	if (place < 0)
		return false;
	*use = (Resolution) place;
	if (resolution_allowed(kind, *use))
		return true;
	initStringInfo(&allowed);
	for (Resolution each = 0; each < RESOLUTIONS; each++)
	{
		if (resolution_allowed(kind, each))
			appendStringInfo(&allowed, "%s%s", allowed.len > 0 ? ", " : "", names[each]);
	}
	document_error(document, node->line, "%s cannot be settled by %s", conflict_name(kind),
				   names[place]);
	error_hint(document->error, "It takes one of: %s.", allowed.data);
	pfree(allowed.data);
	return false;
}

static bool
read_rule(Document *document, const Node *node, ConflictKind kind, Rule *rule)
{
	static const char *const keys[] = {"use", "by", "columns"};
	const Node *fields[lengthof(keys)] = {node};
	const Node *by;
	const Node *columns;

	rule->line = node->line;
	if (node->kind != NODE_TEXT &&
		!value_fields(document, node, "a rule", keys, lengthof(keys), fields))
		return false;
	if (fields[0] == NULL)
		return document_error(document, node->line, "a rule needs \"use\"");
	by = fields[1];
	columns = fields[2];
	if (!read_resolution(document, fields[0], kind, &rule->use) ||
		(by != NULL && !value_name(document, by, "\"by\"", &rule->by)) ||
		(columns != NULL && !value_names(document, columns, "\"columns\"", &rule->columns)))
		return false;
	if (columns != NULL && rule->columns.count == 0)
		return document_error(document, columns->line, "\"columns\" is empty");
	if (by != NULL && !needs_by(rule->use))
		return document_error(document, by->line, "%s takes no \"by\"", resolution_name(rule->use));
	if (by == NULL && needs_by(rule->use))
	{
		document_error(document, node->line, "%s needs \"by\"", resolution_name(rule->use));
		return error_hint(document->error, "Name the column that decides: {use: %s, by: COLUMN}.",
						  resolution_name(rule->use));
	}
	return true;
}

static bool
check_groups_apart(Document *document, RuleList list)
{
	int count = 0;
	Node *columns;
	const Node **pointers;
	const Node *duplicate;
	bool ok;

	for (int i = 0; i < list.count; i++)
		count += list.rules[i].columns.count;
	columns = pg_malloc(sizeof(Node) * (size_t) count);
	pointers = pg_malloc(sizeof(Node *) * (size_t) count);
	count = 0;
	for (int i = 0; i < list.count; i++)
	{
		const NameList *names = &list.rules[i].columns;

		for (int j = 0; j < names->count; j++, count++)
		{
			columns[count] = (Node){.line = names->line, .text = names->names[j]};
			pointers[count] = &columns[count];
		}
	}
	duplicate = document_find_duplicate(pointers, count);
	ok = duplicate == NULL || document_error(document, duplicate->line,
											 "column \"%s\" is in two rules", duplicate->text);
	pg_free(pointers);
	pg_free(columns);
	return ok;
}

static bool
read_rule_list(Document *document, const Node *node, ConflictKind kind, RuleList *list)
{
	bool has_groups = kind == CONFLICT_INSERT_EXISTS || kind == CONFLICT_UPDATE_EXISTS;
	const Node *const *items = node->kind == NODE_LIST ? node->values : &node;
	int count = node->kind == NODE_LIST ? node->count : 1;
	Rule *rules = arena_array(document->arena, Rule, count);

	if (count == 0)
		return document_error(document, node->line, "%s has no rule", conflict_name(kind));
	for (int i = 0; i < count; i++)
	{
		if (!read_rule(document, items[i], kind, &rules[i]))
			return false;
		if (!has_groups && (i > 0 || rules[i].columns.count > 0))
			return document_error(
				document, rules[i].line,
				"%s is about the whole row: it takes one rule, without \"columns\"",
				conflict_name(kind));
		if (i < count - 1 && has_groups && rules[i].columns.count == 0)
			return document_error(document, rules[i].line,
								  "only the last rule of a list can go without \"columns\"");
	}
	*list = (RuleList){count, rules};
	return check_groups_apart(document, *list);
}

bool
config_read_conflicts(Document *document, const Node *node, RuleList conflicts[RULED_CONFLICTS])
{
	const char *keys[RULED_CONFLICTS];
	const Node *fields[RULED_CONFLICTS];

	if (node == NULL)
		return true;
	for (ConflictKind kind = 0; kind < RULED_CONFLICTS; kind++)
		keys[kind] = conflict_name(kind);
	if (!value_fields(document, node, "\"conflicts\"", keys, RULED_CONFLICTS, fields))
		return false;
	for (ConflictKind kind = 0; kind < RULED_CONFLICTS; kind++)
	{
		if (fields[kind] != NULL && !read_rule_list(document, fields[kind], kind, &conflicts[kind]))
			return false;
	}
	return true;
}

static bool
read_except(Document *document, const Node *names, Compare *compare)
{
	compare->mode = COMPARE_EXCEPT;
	compare->line = names->line;
	return value_names(document, names, "\"except\"", &compare->columns);
}

/* Any form but {update: ..., delete: ...}. */
static bool
read_one_compare(Document *document, const Node *node, Compare *compare)
{
	static const char *const words[] = {"none", "all", "changed"};
	static const CompareMode modes[] = {COMPARE_NONE, COMPARE_ALL, COMPARE_CHANGED};
	static const char *const keys[] = {"except"};
	const Node *except;
	int place;

	if (node == NULL)
		return true;
	compare->line = node->line;
	if (node->kind == NODE_MAP)
		return value_fields(document, node, "\"compare\"", keys, 1, &except) &&
			   (except == NULL || read_except(document, except, compare));
	if (node->kind == NODE_LIST)
	{
		compare->mode = node->count > 0 ? COMPARE_LISTED : COMPARE_NONE;
		return value_names(document, node, "\"compare\"", &compare->columns);
	}
	place = value_keyword(document, node, "\"compare\"", words, lengthof(words));
	if (place < 0)
		return error_hint(document->error,
						  "Write all, changed, none, [COLUMN, ...], "
						  "{except: [COLUMN, ...]} or {update: ..., delete: ...}.");
	compare->mode = modes[place];
	return true;
}

bool
config_read_compare(Document *document, const Node *node, Compare *for_update, Compare *for_delete)
{
	static const char *const keys[] = {"update", "delete", "except"};
	const Node *fields[lengthof(keys)] = {node, node};

	if (node != NULL && node->kind == NODE_MAP &&
		!value_fields(document, node, "\"compare\"", keys, lengthof(keys), fields))
		return false;
	if (fields[2] == NULL)
		return read_one_compare(document, fields[0], for_update) &&
			   read_one_compare(document, fields[1], for_delete);
	if (fields[0] != NULL || fields[1] != NULL)
		return document_error(document, fields[2]->line,
							  "\"except\" goes inside \"update\" and \"delete\", not beside them");
	return read_except(document, fields[2], for_update) &&
		   read_except(document, fields[2], for_delete);
}

bool
config_read_on_error(Document *document, const Node *node, OnError *on_error)
{
	const char *const words[] = {on_error_name(ON_ERROR_STOP), on_error_name(ON_ERROR_DISCARD_ROW),
								 on_error_name(ON_ERROR_DISCARD_TRANSACTION)};
	int place;

	if (node == NULL)
		return true;
	place = value_keyword(document, node, "\"on-error\"", words, lengthof(words));
	*on_error = (OnError) (ON_ERROR_STOP + place);
	return place >= 0;
}
