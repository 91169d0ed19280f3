#include "postgres_fe.h"

#include "base/lsn.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

LsnText
lsn_format(Lsn lsn)
{
	LsnText out;

	snprintf(out.text, sizeof(out.text), "%X/%X", (uint32) (lsn >> 32), (uint32) lsn);
	return out;
}

bool
lsn_parse(const char *text, Lsn *lsn)
{
	size_t high = strspn(text, HEX_DIGITS);
	const char *rest = text + high + 1;
	size_t low;

	if (high < 1 || high > 8 || text[high] != '/')
		return false;
	low = strspn(rest, HEX_DIGITS);
	if (low < 1 || low > 8 || rest[low] != '\0')
		return false;
	*lsn = (Lsn) strtoul(text, NULL, 16) << 32 | strtoul(rest, NULL, 16);
	return true;
}

Lsn
lsn_from(const char *text)
{
	Lsn lsn;

	return text != NULL && lsn_parse(text, &lsn) ? lsn : LSN_NONE;
}
