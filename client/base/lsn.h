/*
 * Positions in the WAL.
 */
#ifndef BASE_LSN_H
#define BASE_LSN_H

typedef uint64 Lsn;

#define LSN_NONE ((Lsn) 0)
#define LSN_MAX PG_UINT64_MAX

typedef struct LsnText
{
	char text[18];
} LsnText;

/* For use as lsn_format(lsn).text, which lives until the end of the full expression. */
extern LsnText lsn_format(Lsn lsn);
extern bool lsn_parse(const char *text, Lsn *lsn);
/* For a value from a server; NULL and the empty string give LSN_NONE. */
extern Lsn lsn_from(const char *text);

#endif
