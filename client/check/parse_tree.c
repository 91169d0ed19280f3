#include "postgres_fe.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"

#include "base/sql.h"
#include "base/text.h"
#include "check/parse_tree.h"

#define DEEPEST_NODE 1000

static bool
next_word(ExpressionParts *parts, char word[NAMEDATALEN])
{
	const char *start = parts->at + strspn(parts->at, " \n()");
	const char *end = start + (*start != '\0');

	while (*start != '}' && *end != '\0' && strchr(" \n(){}", *end) == NULL)
		end += end[0] == '\\' && end[1] != '\0' ? 2 : 1;
	strlcpy(word, start, Min(end - start + 1, NAMEDATALEN));
	parts->at = end;
	return *start != '\0';
}

static bool
is_one_of(const char *word, const char *list)
{
	scoped_text char *padded = psprintf(" %s ", word);

	return strstr(list, padded) != NULL;
}

static void
note_node(ExpressionParts *parts, const char *node)
{
	if (strcmp(node, "SUBLINK") == 0)
		parts->refused = "a subquery";
	else if (parts->published &&
			 is_one_of(node, " COERCEVIAIO ARRAYCOERCEEXPR SUBSCRIPTINGREF FIELDSELECT "))
		parts->refused = "a cast, a subscript or a field that the decoder pgoutput does not allow";
	else if (strcmp(node, "COERCETODOMAIN") == 0)
		parts->refused = "a cast to a domain";
	else if (strcmp(node, "SQLVALUEFUNCTION") == 0 || strncmp(node, "XML", 3) == 0 ||
			 strncmp(node, "JSON", 4) == 0 || strcmp(node, "ROWCOMPAREEXPR") == 0)
		parts->refused = "a construct that is not known to be immutable";
}

/* After its opening word. Gives its type. */
static Oid
read_node(ExpressionParts *parts, const char *node, int depth)
{
	char field[NAMEDATALEN] = "";
	char word[NAMEDATALEN];
	Oid argument = InvalidOid;
	Oid type = BOOLOID;

	note_node(parts, node);
	if (depth == DEEPEST_NODE)
		parts->refused = "too many levels of nesting";
	while (parts->refused == NULL && next_word(parts, word) && word[0] != '}')
	{
		if (word[0] == '{')
			argument = read_node(parts, word + 1, depth + 1);
		else if (is_one_of(field, " :funcid :opfuncid "))
			sql_array_add(&parts->functions, word);
		else if (strcmp(field, ":varattno") == 0)
			sql_array_add(&parts->columns, word);
		else if (is_one_of(
					 field,
					 " :vartype :consttype :funcresulttype :opresulttype :resulttype :casetype"
					 " :coalescetype :minmaxtype :array_typeid :row_typeid :refrestype :typeId "))
			type = (Oid) strtoul(word, NULL, 10);
		else if (strcmp(field, ":collOid") == 0 && strtoul(word, NULL, 10) >= FirstNormalObjectId)
			parts->refused = "a collation that is not built in";
		strlcpy(field, word, sizeof(field));
	}
	if (strcmp(node, "COERCEVIAIO") == 0)
	{
		sql_array_add(&parts->printed, text_number(argument).text);
		sql_array_add(&parts->read, text_number(type).text);
	}
	if (parts->published && type >= FirstNormalObjectId)
		parts->refused = "a type that is not built in, which the decoder pgoutput does not allow";
	parts->has_time |= strcmp(node, "CONST") == 0 && type != TEXTOID && type != VARCHAROID &&
					   type != BPCHAROID && type != INT4OID && type < FirstNormalObjectId;
	return strcmp(node, "COLLATEEXPR") == 0 || strcmp(node, "COLLATE") == 0 ? argument : type;
}

void
parse_tree_read_where(const char *tree, ExpressionParts *parts)
{
	const char *from = strstr(tree, "{FROMEXPR");
	char word[NAMEDATALEN];

	parts->at = from != NULL ? strstr(from, ":quals") : NULL;
	if (parts->at != NULL && next_word(parts, word) && next_word(parts, word) && word[0] == '{')
		read_node(parts, word + 1, 0);
	else
		parts->refused = "something that this client cannot judge";
}

void
parse_tree_free(ExpressionParts *parts)
{
	pg_free(parts->functions.data);
	pg_free(parts->printed.data);
	pg_free(parts->read.data);
	pg_free(parts->columns.data);
}
