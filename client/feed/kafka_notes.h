/*
 * The topic that has a feed's notes, each as a record of its first partition. It must be compacted,
 * since most notes are written once and needed for ever.
 */
#ifndef FEED_KAFKA_NOTES_H
#define FEED_KAFKA_NOTES_H

#include <jansson.h>

#include "feed/kafka_client.h"

/* Set the client's specification and the name, and zero the rest. */
typedef struct KafkaNotes
{
	KafkaClient consumer;
	const char *name;
	rd_kafka_topic_t *topic;
	bool exists;
	int64 next; /* offset */
} KafkaNotes;

/*
 * Brings the object up to date with what has been committed since the last call. A broker that has
 * just started may not know of the topic yet, so only "must_exist" is sure to read what it has.
 */
extern bool kafka_notes_read(KafkaNotes *self, bool must_exist, json_t *notes, Error *error);

/* After a read: creates the topic unless it exists, and refuses one that would lose notes. */
extern bool kafka_notes_prepare(const KafkaNotes *self, KafkaClient *producer, Error *error);
extern void kafka_notes_close(KafkaNotes *self);

#endif
