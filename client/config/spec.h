/*
 * The specification of a replication: what the user has asked for, wherever that was stated.
 */
#ifndef CONFIG_SPEC_H
#define CONFIG_SPEC_H

#include "config/mapping.h"

typedef enum DecoderKind
{
	DECODER_UNSET,
	DECODER_WALFERRY,
	DECODER_PGOUTPUT
} DecoderKind;

/* The name of the plugin. */
static inline const char *
decoder_name(DecoderKind kind)
{
	return kind == DECODER_PGOUTPUT ? "pgoutput" : "walferry";
}

typedef enum ExistingRows
{
	EXISTING_ERROR,
	EXISTING_TRUNCATE,
	EXISTING_MERGE,
	EXISTING_KEEP
} ExistingRows;

typedef enum DdlMode
{
	DDL_UNSET, /* replicate where the source can record it */
	DDL_REPLICATE,
	DDL_STOP
} DdlMode;

typedef enum UntilKind
{
	UNTIL_NEVER,
	UNTIL_NOW,
	UNTIL_LSN,
	UNTIL_END,	 /* of a trail */
	UNTIL_SET_UP /* the slot and the first copy exist */
} UntilKind;

typedef enum FeedFormat
{
	FEED_JSON,
	FEED_DEBEZIUM,
	FEED_SQL
} FeedFormat;

typedef enum FeedSnapshot
{
	SNAPSHOT_INITIAL,
	SNAPSHOT_NEVER
} FeedSnapshot;

#define MOST_PROPERTIES 64

/* Texts of the form NAME=VALUE, with each name once. */
typedef struct Properties
{
	int count;
	const char *items[MOST_PROPERTIES];
} Properties;

#define KAFKA_SCHEME "kafka://"
#define TOPIC_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

typedef struct FeedSpec
{
	const char *to; /* "-", a file, or KAFKA_SCHEME and brokers; NULL if there is no feed */
	FeedFormat format;
	FeedSnapshot snapshot;
	bool with_schemas;
	const char *topic_prefix; /* NULL for the replication's name */
	Properties kafka;
	int64 rotate_size; /* bytes, or 0 */
	int heartbeat;	   /* seconds */
	const char *state; /* a folder; NULL for the usual one */
} FeedSpec;

static inline bool
feed_is_kafka(const FeedSpec *feed)
{
	return strncmp(feed->to, KAFKA_SCHEME, strlen(KAFKA_SCHEME)) == 0;
}

static inline bool
feed_is_stdout(const FeedSpec *feed)
{
	return strcmp(feed->to, "-") == 0;
}

typedef struct ReplicationSpec
{
	/* A replication has two of these four, and leads from the earlier to the later. */
	const Endpoint *source;
	const char *trail;
	const Endpoint *target;
	FeedSpec feed;

	const char *name;
	bool name_given; /* and not the default */
	Mapping mapping; /* its "file" is set if there is a config */
	Patterns tables; /* those to verify, or to copy again */
	UntilKind until;
	Lsn until_lsn;
	DecoderKind decoder; /* DECODER_UNSET: as remembered, else walferry if it loads */
	DdlMode ddl;
	bool two_way;
	bool leads_back; /* cutover --reverse makes it, so its target is the old source */
	bool recover;
	bool large_objects; /* capture is to copy them again */
	bool roles;
	bool create_database;
	bool all_databases;
	const char *include_databases; /* patterns, or NULL */
	const char *exclude_databases;
	const char *database; /* which one it is, of all */
	NameList databases;	  /* and all that are taken */
	ExistingRows existing_rows;

	int jobs;
	int apply_jobs; /* 0: as many as "jobs" */
	int batch_rows;
	int64 split_size;  /* bytes */
	int64 max_rate;	   /* bytes a second that are read from the source's tables; 0 for no limit */
	int snapshot_age;  /* seconds */
	const char *spool; /* a folder, or NULL */
	int64 spool_size;  /* bytes */
	int conflict_log_age;	 /* seconds, or 0 */
	int64 conflict_log_size; /* bytes, or 0 */
	const char *pg_dump;
	int64 segment_size;	  /* bytes */
	int segment_age;	  /* seconds */
	int network_timeout;  /* seconds */
	int long_transaction; /* seconds */
	bool standby;		  /* wait as a hot spare while another client has the name */
	const char *metrics_address;
	const char *metrics_file;
	bool warned; /* the warnings of the first checks are in the log already */
} ReplicationSpec;

#endif
