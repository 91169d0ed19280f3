/*
 * The publications that the pgoutput decoder reads.
 *
 * They list tables and partitions one by one. FOR ALL TABLES needs a superuser, and like a schema
 * or a partitioned table it would take in a later table without an identity, whose UPDATE and
 * DELETE the server would then refuse. The price: a table's changes are in the stream only from
 * when it is listed, so a table must be copied after that. publication_gaps says which.
 */
#ifndef STREAM_PUBLICATION_H
#define STREAM_PUBLICATION_H

#include "base/conn.h"
#include "config/mapping.h"
#include "stream/reader.h"

typedef enum PublicationKind
{
	PUBLICATION_NONE,
	PUBLICATION_CHANGES,
	PUBLICATION_INSERTS /* and truncates: it is harmless to a table without an identity */
} PublicationKind;

/* What a replication needs to have published. The name and the mapping must outlive it. */
typedef struct PublicationRules
{
	const char *name;
	const Mapping *mapping;
	bool two_way;
	bool follows_ddl; /* no table gets a column list that has none, since that would refuse DDL */
	bool copies_unkeyed; /* only the inserts of a table without an identity; otherwise it is refused
						  */
	Oid uncopied;		 /* that holds only for tables with a higher OID */
	bool unfiltered;	 /* for a check that judges each "where" by itself */
} PublicationRules;

typedef struct PublicationName
{
	char text[NAMEDATALEN];
} PublicationName;

extern PublicationName publication_name(const char *name, PublicationKind kind);

/*
 * Makes the publications follow the mapping; cheap when they do. A table that cannot be published
 * safely is taken out, and then refused by name. Not within a transaction.
 */
extern bool publication_sync(Conn *source, const PublicationRules *rules, Error *error);
/*
 * In the transaction that has created or altered the table: puts it where it belongs in the
 * publications of each two-way replication that leaves this database.
 */
extern bool publication_follow_table(Conn *source, TableName table, Error *error);

/* Sets *refusal, as words to follow the table's name, if a publication cannot have its "where". */
extern bool publication_judge_filter(Conn *source, const ListedTable *table, const Subset *subset,
									 const char **refusal, Error *error);

/* Missing ones are no error. */
extern bool publication_drop(Conn *source, const char *name, Error *error);

/* Changes nothing, and fails as publication_sync would at tables that cannot be published. */
extern bool publication_check(Conn *source, const PublicationRules *rules, Error *error);

/*
 * The mapping's tables that are not published as they should be, so that the stream may lack some
 * of their changes. Schedule a copy of each durably before publication_sync hides the gap.
 * The caller frees *tables.
 */
extern bool publication_gaps(Conn *source, const PublicationRules *rules, Oid **tables, int *count,
							 Error *error);

/*
 * Wraps a reader (or passes NULL on), and looks for gaps at the first read and then every few
 * seconds. At one it fails with "retry".
 */
extern ChangeReader *publication_watch(ChangeReader *reader, const Endpoint *endpoint,
									   PublicationRules rules);

/*
 * One row of arrays: the tables that have only their inserts published, though the config does not
 * say that they get no other changes, and the server's counts of their updates and deletes.
 */
extern PGresult *publication_count_unpublished(Conn *source, const PublicationRules *rules,
											   Error *error);

#endif
