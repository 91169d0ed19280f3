#include "postgres_fe.h"

#include <openssl/bn.h>
#include <openssl/evp.h>

#include "feed/debezium_types.h"
#include "schema/lexer.h"

#define UNAVAILABLE "__debezium_unavailable_value"

#define SECONDS_PER_DAY 86400
#define MICROS_PER_DAY (SECONDS_PER_DAY * MICROS_PER_SECOND)
#define MICROS_PER_MONTH (MICROS_PER_DAY / 16 * 487) /* 30.4375 days */
#define MICRO_DIGITS 6
#define MILLI_DIGITS 3
#define LARGEST_SCALE 1000
#define FIRST_YEAR_BC 4714
#define LAST_YEAR 5874897
#define SMALL_DIGITS 18 /* of a decimal that fits in 64 bits */

/* The JDBC driver's numbers for the infinite timestamps. */
#define LATEST INT64CONST(9223372036825200000)
#define EARLIEST INT64CONST(-9223372036832400000)

typedef bool (*Encode)(StringInfo out, const DebeziumType *type, Value value);

typedef struct Encoding
{
	const char *types; /* without schema and modifier, each between bars */
	Encode encode;
	const char *schema;
	const char *name; /* of the logical type, or NULL */
	const char *zero;
} Encoding;

static void
append_base64(StringInfo out, const void *bytes, int length)
{
	appendStringInfoCharMacro(out, '"');
	enlargeStringInfo(out, (length + 2) / 3 * 4);
	out->len += EVP_EncodeBlock((unsigned char *) out->data + out->len, bytes, length);
	appendStringInfoCharMacro(out, '"');
}

static bool
encode_string(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	text_append_json_bytes(out, value.text, value.length);
	return true;
}

static bool
encode_unknown(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	append_base64(out, value.text, value.length);
	return true;
}

static bool
encode_integer(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	text_append_bytes(out, value.text, value.length);
	return true;
}

static bool
encode_boolean(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	appendStringInfoString(out, value.text[0] == 't' || value.text[0] == '1' ? "true" : "false");
	return true;
}

static bool
encode_float(StringInfo out, const DebeziumType *type, Value value)
{
	if (strpbrk(value.text, "NI") != NULL)
		return encode_string(out, type, value);
	text_append_bytes(out, value.text, value.length);
	if (strpbrk(value.text, ".e") == NULL)
		text_append_literal(out, ".0");
	return true;
}

static int
hex_digit(char c)
{
	return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

static bool
encode_bytea(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	int length = Max(value.length - 2, 0) / 2;
	scoped_text char *bytes = pg_malloc(length);

	for (int i = 0; i < length; i++)
		bytes[i] =
			(char) (hex_digit(value.text[2 + 2 * i]) * 16 + hex_digit(value.text[3 + 2 * i]));
	append_base64(out, bytes, length);
	return true;
}

/* A number with its lowest byte first, and without those that are zero at its end. */
static bool
encode_bits(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	scoped_text char *bytes = pg_malloc0(value.length / 8 + 1);
	int length = 0;

	for (int bit = 0; bit < value.length; bit++)
	{
		if (value.text[value.length - 1 - bit] != '1')
			continue;
		bytes[bit / 8] = (char) (bytes[bit / 8] | 1 << bit % 8);
		length = bit / 8 + 1;
	}
	append_base64(out, bytes, length);
	return true;
}

/* In two's complement, with the highest byte first and no more bytes than it needs. */
static void
append_unscaled(StringInfo out, const StringInfoData *digits, bool negative)
{
	int length = digits->len <= SMALL_DIGITS ? 8 : digits->len / 2 + 2;
	scoped_text char *bytes = pg_malloc(length);
	int first = 0;

	if (digits->len <= SMALL_DIGITS)
	{
		uint64 number = strtoull(digits->data, NULL, 10);

		for (int i = length - 1; i >= 0; i--, number >>= 8)
			bytes[i] = (char) number;
	}
	else
	{
		BIGNUM *number = NULL;

		BN_dec2bn(&number, digits->data);
		BN_bn2binpad(number, (unsigned char *) bytes, length);
		BN_free(number);
	}
	for (int i = length - 1, carry = 1; negative && i >= 0; i--, carry >>= 8)
	{
		carry += (unsigned char) ~bytes[i];
		bytes[i] = (char) carry;
	}
	while (first < length - 1 && bytes[first] == (char) (bytes[first + 1] & 0x80 ? 0xFF : 0))
		first++;
	append_base64(out, bytes + first, length - first);
}

/* Gives how many of them follow the point. Money has other signs among them. */
static int
gather_digits(StringInfo digits, const char *text)
{
	const char *point = strchr(text, '.');

	for (const char *c = text; *c != '\0'; c++)
	{
		if (*c >= '0' && *c <= '9')
			appendStringInfoCharMacro(digits, *c);
	}
	return point != NULL ? (int) strspn(point + 1, "0123456789") : 0;
}

static bool
encode_decimal(StringInfo out, const DebeziumType *type, Value value)
{
	scoped_string(digits);
	int scale = gather_digits(&digits, value.text);

	if (digits.len == 0)
		return false;
	for (; scale < type->scale; scale++)
		appendStringInfoChar(&digits, '0');
	digits.len = Max(digits.len - (scale - type->scale), 0);
	digits.data[digits.len] = '\0';
	append_unscaled(out, &digits, value.text[0] == '-');
	return true;
}

static bool
encode_variable_decimal(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	scoped_string(digits);
	int scale = gather_digits(&digits, value.text);

	if (digits.len == 0)
		return false;
	for (; scale > 0 && digits.data[digits.len - 1] == '0'; scale--)
		digits.data[--digits.len] = '\0';
	appendStringInfo(out, "{\"scale\":%d,\"value\":", scale);
	append_unscaled(out, &digits, value.text[0] == '-');
	appendStringInfoChar(out, '}');
	return true;
}

/* Moves *text past the digits and the character after them. No server writes more than "most". */
static int64
take_number(const char **text, int64 most)
{
	char *end;
	uint64 number = strtoull(*text, &end, 10);

	*text = *end != '\0' ? end + 1 : end;
	return (int64) Min(number, (uint64) most);
}

/*
 * Microseconds, from HH:MM:SS.FFFFFF; *text is left after it. Without its sign, the least interval
 * is too large for an int64.
 */
static uint64
take_duration(const char **text)
{
	uint64 hours = take_number(text, PG_UINT32_MAX);
	uint64 minutes = take_number(text, 59);
	char *end;
	uint64 micros = ((hours * 60 + minutes) * 60 + strtoull(*text, &end, 10)) * MICROS_PER_SECOND;

	end += *end == '.';
	for (int64 unit = MICROS_PER_SECOND / 10; *end >= '0' && *end <= '9'; unit /= 10)
		micros += (*end++ - '0') * unit;
	*text = end;
	return micros;
}

/* Of a day. */
static int64
take_time(const char **text)
{
	uint64 micros = take_duration(text);

	return (int64) Min(micros, MICROS_PER_DAY);
}

/* 1 BC is the year 0. */
static int64
take_year(const char **text)
{
	bool before = strstr(*text, " BC") != NULL;
	int64 year = take_number(text, before ? FIRST_YEAR_BC : LAST_YEAR);

	return before ? 1 - year : year;
}

/* Days since 1970, in the Gregorian calendar. */
static int64
take_date(const char **text)
{
	struct tm date = {.tm_year = (int) take_year(text) - 1900};

	date.tm_mon = (int) take_number(text, 12) - 1;
	date.tm_mday = (int) take_number(text, 31);
	return timegm(&date) / SECONDS_PER_DAY;
}

/* 1 or -1 for the infinities, and else 0. */
static int
infinity_of(Value value)
{
	return strstr(value.text, "infinity") == NULL ? 0 : value.text[0] == '-' ? -1 : 1;
}

static bool
is_in_millis(const DebeziumType *type)
{
	return type->precision >= 0 && type->precision <= MILLI_DIGITS;
}

static bool
append_number(StringInfo out, int64 number)
{
	appendStringInfoString(out, text_number(number).text);
	return true;
}

static bool
encode_date(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	int infinity = infinity_of(value);

	return append_number(out, infinity > 0	 ? PG_INT32_MAX
							  : infinity < 0 ? PG_INT32_MIN
											 : take_date(&value.text));
}

static bool
encode_time(StringInfo out, const DebeziumType *type, Value value)
{
	return append_number(out, take_time(&value.text) / (is_in_millis(type) ? MICROS_PER_MS : 1));
}

/* The last thirty years that PostgreSQL takes do not fit in microseconds since 1970. */
static bool
encode_timestamp(StringInfo out, const DebeziumType *type, Value value)
{
	int infinity = infinity_of(value);
	int64 days = infinity == 0 ? take_date(&value.text) : 0;
	int64 micros = infinity > 0 || days >= LATEST / MICROS_PER_DAY ? LATEST
				   : infinity < 0								   ? EARLIEST
								  : days * MICROS_PER_DAY + take_time(&value.text);

	return append_number(out, micros / (is_in_millis(type) ? MICROS_PER_MS : 1));
}

/* The stream's times are in UTC. */
static bool
encode_zoned_timestamp(StringInfo out, const DebeziumType *type, Value value)
{
	int digits = type->precision >= 0 ? Min(type->precision, MICRO_DIGITS) : MICRO_DIGITS;
	const char *text = value.text;
	int64 year = take_year(&text);
	int length;

	if (infinity_of(value) != 0 || strlen(text) < strlen("MM-DD HH:MM:SS"))
		return encode_string(out, type, value);
	appendStringInfo(out, "\"%s%04lld-%.5sT%.8s",
					 year < 0	   ? "-"
					 : year > 9999 ? "+"
								   : "",
					 llabs(year), text, text + strlen("MM-DD "));
	text += strlen("MM-DD HH:MM:SS");
	length = *text == '.' ? (int) strspn(++text, "0123456789") : 0;
	if (Max(digits, length) > 0)
		appendStringInfo(out, ".%.*s%.*s", length, text, Max(digits - length, 0), "000000");
	text_append_literal(out, "Z\"");
	return true;
}

static bool
encode_zoned_time(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	const char *text = value.text;
	int64 micros = take_time(&text);
	int sign = *text == '-' ? -1 : 1;
	int64 seconds;

	text += *text != '\0';
	for (int64 unit = 3600; unit > 0; unit /= 60)
		micros -= sign * take_number(&text, 59) * unit * MICROS_PER_SECOND;
	micros = (micros % MICROS_PER_DAY + MICROS_PER_DAY) % MICROS_PER_DAY;
	seconds = micros / MICROS_PER_SECOND;
	appendStringInfo(out, "\"%02d:%02d:%02d.%06d", (int) (seconds / 3600),
					 (int) (seconds / 60 % 60), (int) (seconds % 60),
					 (int) (micros % MICROS_PER_SECOND));
	while (out->data[out->len - 1] == '0')
		out->len--;
	out->len -= out->data[out->len - 1] == '.';
	text_append_literal(out, "Z\"");
	return true;
}

/* As in "1 year 2 mons -3 days +04:05:06.7". One that does not fit becomes the nearest that does.
 */
static bool
encode_interval(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	long double micros = infinity_of(value) * (long double) PG_INT64_MAX;

	for (const char *text = value.text; infinity_of(value) == 0 && *text != '\0';)
	{
		int sign = *text == '-' ? -1 : 1;

		text += *text == '-' || *text == '+';
		if (text[strspn(text, "0123456789")] == ':')
			micros += sign * (long double) take_duration(&text);
		else
		{
			long double count = sign * (long double) take_number(&text, PG_UINT32_MAX);

			micros += count * (*text == 'y'	  ? 12 * MICROS_PER_MONTH
							   : *text == 'm' ? MICROS_PER_MONTH
											  : MICROS_PER_DAY);
		}
		text += strcspn(text, " ");
		text += *text == ' ';
	}
	return append_number(out, micros >= (long double) PG_INT64_MAX	 ? PG_INT64_MAX
							  : micros <= (long double) PG_INT64_MIN ? PG_INT64_MIN
																	 : (int64) micros);
}

/* An element of an array or an hstore, which is in quotes or ends at one of these characters. */
static Value
take_element(const char **text, const char *ends, StringInfo element)
{
	const char *at = *text;
	bool quoted = *at == '"';

	resetStringInfo(element);
	for (at += quoted; *at != '\0' && strchr(quoted ? "\"" : ends, *at) == NULL; at++)
	{
		at += *at == '\\' && at[1] != '\0';
		appendStringInfoCharMacro(element, *at);
	}
	*text = at + (quoted && *at != '\0');
	return !quoted && strcmp(element->data, "NULL") == 0 ? (Value){NULL, VALUE_NULL}
														 : (Value){element->data, element->len};
}

static bool
encode_hstore(StringInfo out, const DebeziumType *type pg_attribute_unused(), Value value)
{
	scoped_string(object);
	scoped_string(element);

	appendStringInfoChar(&object, '{');
	for (const char *text = value.text; *text == '"'; text += strspn(text, ", "))
	{
		appendStringInfoString(&object, object.len > 1 ? "," : "");
		text_append_json(&object, take_element(&text, "=", &element).text);
		appendStringInfoChar(&object, ':');
		text += strspn(text, "=>");
		text_append_json(&object, take_element(&text, ",", &element).text);
	}
	appendStringInfoChar(&object, '}');
	text_append_json_bytes(out, object.data, object.len);
	return true;
}

/* With the point in well-known binary, lowest byte first. */
static bool
encode_point(StringInfo out, const DebeziumType *type, Value value)
{
	unsigned char binary[21] = {1, 1};
	const char *text = value.text;
	scoped_string(coordinate);

	for (int axis = 0; axis < 2; axis++)
	{
		Value number;
		double parsed;
		uint64 bits;

		text += *text != '\0';
		number = take_element(&text, ",)", &coordinate);
		parsed = strtod(coordinate.data, NULL);
		memcpy(&bits, &parsed, sizeof(bits));
		for (int i = 0; i < 8; i++)
			binary[5 + 8 * axis + i] = (unsigned char) (bits >> 8 * i);
		appendStringInfoString(out, axis == 0 ? "{\"x\":" : ",\"y\":");
		encode_float(out, type, (Value){coordinate.data, Max(number.length, 0)});
	}
	text_append_literal(out, ",\"wkb\":");
	append_base64(out, binary, sizeof(binary));
	text_append_literal(out, ",\"srid\":null}");
	return true;
}

#define PLAIN(type) "\"type\":\"" type "\""
#define STRUCT(fields, doc) PLAIN("struct") ",\"fields\":[" fields "],\"doc\":\"" doc "\""
#define EMPTY "\"\""

static const Encoding unknown = {"", encode_unknown, PLAIN("bytes"), NULL, EMPTY};
static const Encoding label = {"", encode_string, PLAIN("string"), "io.debezium.data.Enum", EMPTY};
static const Encoding milli_time = {"", encode_time, PLAIN("int32"), "io.debezium.time.Time", "0"};
static const Encoding milli_timestamp = {"", encode_timestamp, PLAIN("int64"),
										 "io.debezium.time.Timestamp", "0"};
static const Encoding variable_decimal = {
	"", encode_variable_decimal,
	STRUCT(FIELD("int32", "false", "scale") "," FIELD("bytes", "false", "value"),
		   "Variable scaled decimal"),
	"io.debezium.data.VariableScaleDecimal", "{\"scale\":0,\"value\":\"AA==\"}"};

static const Encoding encodings[] = {
	{"|boolean|", encode_boolean, PLAIN("boolean"), NULL, "false"},
	{"|smallint|", encode_integer, PLAIN("int16"), NULL, "0"},
	{"|integer|", encode_integer, PLAIN("int32"), NULL, "0"},
	{"|bigint|oid|", encode_integer, PLAIN("int64"), NULL, "0"},
	{"|real|", encode_float, PLAIN("float"), NULL, "0.0"},
	{"|double precision|", encode_float, PLAIN("double"), NULL, "0.0"},
	{"|numeric|money|", encode_decimal, PLAIN("bytes"), "org.apache.kafka.connect.data.Decimal",
	 "\"AA==\""},
	{"|text|character varying|character|bpchar|name|\"char\"|citext|inet|cidr|macaddr|macaddr8|int4range|int8range|numrange|daterange|tsrange|tstzrange|",
	 encode_string, PLAIN("string"), NULL, EMPTY},
	{"|bytea|", encode_bytea, PLAIN("bytes"), NULL, EMPTY},
	{"|uuid|", encode_string, PLAIN("string"), "io.debezium.data.Uuid", EMPTY},
	{"|json|jsonb|", encode_string, PLAIN("string"), "io.debezium.data.Json", EMPTY},
	{"|hstore|", encode_hstore, PLAIN("string"), "io.debezium.data.Json", EMPTY},
	{"|xml|", encode_string, PLAIN("string"), "io.debezium.data.Xml", EMPTY},
	{"|ltree|", encode_string, PLAIN("string"), "io.debezium.data.Ltree", EMPTY},
	{"|tsvector|", encode_string, PLAIN("string"), "io.debezium.data.Tsvector", EMPTY},
	{"|bit|\"bit\"|bit varying|", encode_bits, PLAIN("bytes"), "io.debezium.data.Bits", EMPTY},
	{"|date|", encode_date, PLAIN("int32"), "io.debezium.time.Date", "0"},
	{"|time without time zone|", encode_time, PLAIN("int64"), "io.debezium.time.MicroTime", "0"},
	{"|time with time zone|", encode_zoned_time, PLAIN("string"), "io.debezium.time.ZonedTime",
	 "\"00:00:00Z\""},
	{"|timestamp without time zone|", encode_timestamp, PLAIN("int64"),
	 "io.debezium.time.MicroTimestamp", "0"},
	{"|timestamp with time zone|", encode_zoned_timestamp, PLAIN("string"),
	 "io.debezium.time.ZonedTimestamp", "\"1970-01-01T00:00:00Z\""},
	{"|interval|", encode_interval, PLAIN("int64"), "io.debezium.time.MicroDuration", "0"},
	{"|point|", encode_point,
	 STRUCT(FIELD("double", "false", "x") "," FIELD("double", "false", "y") "," FIELD(
				"bytes", "true", "wkb") "," FIELD("int32", "true", "srid"),
			"Geometry (POINT)"),
	 "io.debezium.data.geometry.Point", "{\"x\":0.0,\"y\":0.0,\"wkb\":null,\"srid\":null}"}};

/* Of the types outside pg_catalog, only those of these extensions are known. */
static void
append_bare_name(StringInfo name, const char *type)
{
	const char *dot = strrchr(type, '.');

	appendStringInfoChar(name, '|');
	for (const char *at = dot != NULL ? dot + 1 : type; *at != '\0' && *at != '['; at++)
	{
		if (*at == '(' && strchr(at, ')') != NULL)
			at = strchr(at, ')');
		else
			appendStringInfoChar(name, *at);
	}
	if (strncmp(name->data, "|interval ", strlen("|interval ")) == 0)
		name->len = strlen("|interval");
	appendStringInfoChar(name, '|');
	if (dot != NULL && strstr("|citext|hstore|ltree|", name->data) == NULL)
		appendStringInfoString(name, "|");
}

DebeziumType
debezium_type(const FeedTable *table, int index)
{
	const char *base = table->bases[index];
	const char *modifier = strchr(base, '(');
	const char *comma = modifier != NULL ? strchr(modifier, ',') : NULL;
	long scale = comma != NULL ? strtol(comma + 1, NULL, 10) : 0;
	size_t length = strlen(base);
	DebeziumType type = {.encoding = &unknown,
						 .array = length > 2 && strcmp(base + length - 2, "[]") == 0,
						 .precision = modifier != NULL ? (int) strtol(modifier + 1, NULL, 10) : -1,
						 .scale = (int) Max(Min(scale, LARGEST_SCALE), -LARGEST_SCALE),
						 .labels = json_object_get(feed_table_column(table, index), "labels")};
	scoped_string(name);

	append_bare_name(&name, base);
	foreach_item (encoding, encodings, lengthof(encodings))
	{
		if (strstr(encoding->types, name.data) != NULL)
			type.encoding = encoding;
	}
	if (type.labels != NULL)
		type.encoding = &label;
	else if (strcmp(name.data, "|money|") == 0)
		type.scale = 2;
	else if (type.encoding->encode == encode_decimal && type.precision < 0)
		type.encoding = &variable_decimal;
	else if (type.encoding->encode == encode_time && is_in_millis(&type))
		type.encoding = &milli_time;
	else if (type.encoding->encode == encode_timestamp && is_in_millis(&type))
		type.encoding = &milli_timestamp;
	else if (strcmp(name.data, "|bit|") == 0 && type.precision == 1)
		type.encoding = &encodings[0];
	type.array &= type.encoding != &unknown;
	return type;
}

static void
append_parameters(StringInfo out, const DebeziumType *type)
{
	scoped_string(allowed);

	foreach_json (name, type->labels)
		appendStringInfo(&allowed, "%s%s", name_index > 0 ? "," : "", json_string_value(name));
	if (type->labels != NULL)
	{
		text_append_literal(out, ",\"parameters\":{\"allowed\":");
		text_append_json(out, allowed.data);
		appendStringInfoChar(out, '}');
	}
	else if (type->encoding->encode == encode_bits)
		appendStringInfo(out, ",\"parameters\":{\"length\":\"%d\"}",
						 type->precision >= 0 ? type->precision : PG_INT32_MAX);
	else if (type->encoding->encode == encode_decimal)
		appendStringInfo(
			out,
			type->precision >= 0
				? ",\"parameters\":{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}"
				: ",\"parameters\":{\"scale\":\"%d\"}",
			type->scale, type->precision);
}

void
debezium_append_schema(StringInfo out, const DebeziumType *type, bool optional,
					   const char *fallback)
{
	const char *word = optional ? "true" : "false";

	if (type->array)
		text_append_literal(out, "\"type\":\"array\",\"items\":{");
	appendStringInfo(out, "%s,\"optional\":%s", type->encoding->schema,
					 type->array ? "true" : word);
	if (type->encoding->name != NULL)
		appendStringInfo(out, ",\"name\":\"%s\",\"version\":1", type->encoding->name);
	append_parameters(out, type);
	if (type->array)
		appendStringInfo(out, "},\"optional\":%s", word);
	if (fallback != NULL)
		appendStringInfo(out, ",\"default\":%s", fallback);
}

static bool
append_scalar(StringInfo out, const DebeziumType *type, Value value)
{
	if (value.text != NULL && type->encoding->encode(out, type, value))
		return true;
	text_append_literal(out, "null");
	return false;
}

/* Bounds that do not start at 1 come before an equals sign, and are left out. */
bool
debezium_append_value(StringInfo out, const DebeziumType *type, Value value)
{
	StringInfoData element;

	if (!type->array || value.text == NULL)
		return append_scalar(out, type, value);
	initStringInfo(&element);
	for (const char *text = value.text + strcspn(value.text, "{"); *text != '\0';)
	{
		const char *sign = strchr("{},", *text);

		if (sign != NULL)
			appendStringInfoChar(out, *text == ',' ? ',' : *text == '{' ? '[' : ']');
		if (sign != NULL)
			text++;
		else
			append_scalar(out, type, take_element(&text, ",}", &element));
	}
	pfree(element.data);
	return true;
}

void
debezium_append_unavailable(StringInfo out, const DebeziumType *type)
{
	const Encoding *encoding = type->encoding;
	bool variable = encoding == &variable_decimal;

	appendStringInfoString(out, type->array ? "[" : "");
	if (encoding->encode == encode_hstore)
		text_append_json(out, "{\"" UNAVAILABLE "\":\"" UNAVAILABLE "\"}");
	else if (strcmp(encoding->schema, PLAIN("string")) == 0)
		text_append_json(out, UNAVAILABLE);
	else if (strcmp(encoding->schema, PLAIN("bytes")) == 0 || variable)
	{
		appendStringInfoString(out, variable ? "{\"scale\":0,\"value\":" : "");
		append_base64(out, UNAVAILABLE, strlen(UNAVAILABLE));
		appendStringInfoString(out, variable ? "}" : "");
	}
	else
	{
		for (const char *c = UNAVAILABLE; *c != '\0'; c++)
			appendStringInfo(out, c[1] != '\0' ? "%d," : "%d", *c);
	}
	appendStringInfoString(out, type->array ? "]" : "");
}

void
debezium_append_zero(StringInfo out, const DebeziumType *type)
{
	appendStringInfoString(out, type->array ? "[]" : type->encoding->zero);
}

/* The text of a constant that is at most cast; false for any other expression. */
static bool
read_constant(StringInfo text, const char *expression)
{
	Token token = lexer_token(expression);

	if (strcmp(expression, "true") == 0 || strcmp(expression, "false") == 0 ||
		strspn(expression, "0123456789.") == strlen(expression))
	{
		appendStringInfoString(text, expression);
		return true;
	}
	if (expression[0] != '\'' || (*token.end != '\0' && strncmp(token.end, "::", 2) != 0))
		return false;
	for (const char *at = token.start + 1; at < token.end - 1; at += *at == '\'' ? 2 : 1)
		appendStringInfoChar(text, *at);
	return true;
}

bool
debezium_append_default(StringInfo out, const DebeziumType *type, const char *expression)
{
	const char *name = type->encoding->name;
	scoped_string(text);

	if (expression == NULL || type->array || type->encoding == &unknown ||
		strstr(type->encoding->schema, PLAIN("struct")) != NULL)
		return false;
	if (read_constant(&text, expression))
		return type->encoding->encode(out, type, (Value){text.data, text.len});
	if (type->encoding->encode == encode_zoned_timestamp)
		appendStringInfoString(&text, "1970-01-01 00:00:00+00");
	else if (name != NULL && strcmp(name, "io.debezium.data.Uuid") == 0)
		appendStringInfoString(&text, "00000000-0000-0000-0000-000000000000");
	else
		debezium_append_zero(out, type);
	return text.len == 0 || type->encoding->encode(out, type, (Value){text.data, text.len});
}
