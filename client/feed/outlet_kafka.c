/*
 * Kafka, with a topic for each table.
 *
 * Records and notes commit in one Kafka transaction, so a consumer of committed records gets each
 * once. Starting a producer fences any earlier one with the same transactional.id, and ends its
 * transaction; the notes that are read after that are the last word. So every failure is dealt with
 * by starting again, also that of a commit whose outcome is unknown.
 */
#include "postgres_fe.h"

#include "feed/outlet.h"

#ifdef HAVE_RDKAFKA

#include "base/hash.h"
#include "base/text.h"
#include "feed/kafka_notes.h"

#define ABORT_MS 1000
#define FULL_QUEUE_MS 1

typedef struct KafkaOutlet
{
	Outlet outlet;
	const ReplicationSpec *spec;
	KafkaClient producer;
	KafkaNotes notes;
	char *notes_name;
	rd_kafka_topic_t *notes_topic;
	Hash *topics; /* by the name of their table */
	int64 began;  /* the open transaction, or 0 */
} KafkaOutlet;

static char *
topic_name(const KafkaOutlet *self, const TableName *table)
{
	if (table != NULL)
		return topic_of_table(self->spec, *table);
	return psprintf(self->spec->feed.format == FEED_DEBEZIUM ? "__debezium-heartbeat.%s"
															 : "%s.walferry-heartbeat",
					topic_prefix(self->spec));
}

/* The broker fences a producer whose transaction has timed out as it does one that has a rival. */
static bool
failed(KafkaOutlet *self, const char *action, rd_kafka_resp_err_t code, Error *error)
{
	kafka_failed(&self->producer, action, code, error);
	if (error->kind == ERROR_IN_USE && self->began != 0 && self->spec->source != NULL &&
		clock_steady() - self->began >= self->producer.transaction_micros)
	{
		error_set(error, "a transaction has taken longer than Kafka's transaction.timeout.ms");
		error->retry = true;
	}
	error->retry |= error->kind == ERROR_IN_USE && self->spec->standby;
	return false;
}

static bool
await_partitions(KafkaOutlet *self, rd_kafka_topic_t *topic, int *count, Error *error)
{
	return kafka_count_partitions(&self->producer, topic, true, count, error) &&
		   (*count > 0 || kafka_lacks_topic(&self->producer, rd_kafka_topic_name(topic), error));
}

static bool
open_topic(KafkaOutlet *self, const char *name, rd_kafka_topic_t **topic, Error *error)
{
	int partitions;

	*topic = rd_kafka_topic_new(self->producer.handle, name, NULL);
	if (*topic == NULL)
		return failed(self, "use a topic", rd_kafka_last_error(), error);
	return await_partitions(self, *topic, &partitions, error);
}

static void
close_topic(void *topic)
{
	rd_kafka_topic_destroy(topic);
}

/* These calls go on where one that has timed out left off. */
static bool
call_until_done(KafkaOutlet *self, rd_kafka_error_t *(*call)(rd_kafka_t *handle, int timeout),
				const char *action, Error *error)
{
	int64 began = clock_steady();

	for (;;)
	{
		rd_kafka_error_t *failure = call(self->producer.handle, 5 * KAFKA_TICK_MS);
		rd_kafka_resp_err_t code = rd_kafka_error_code(failure);
		bool again = failure != NULL && rd_kafka_error_is_retriable(failure);

		if (failure == NULL)
			return true;
		if (rd_kafka_error_is_fatal(failure))
			code = RD_KAFKA_RESP_ERR__FATAL;
		rd_kafka_error_destroy(failure);
		if (!again)
			return failed(self, action, code, error);
		if (!kafka_is_patient(&self->producer, action, began, error))
			return false;
	}
}

static bool
begin(KafkaOutlet *self, Error *error)
{
	rd_kafka_error_t *failure = rd_kafka_begin_transaction(self->producer.handle);

	if (failure != NULL)
	{
		rd_kafka_resp_err_t code = rd_kafka_error_code(failure);

		rd_kafka_error_destroy(failure);
		return failed(self, "begin a transaction in Kafka", code, error);
	}
	self->began = clock_steady();
	self->outlet.split_at = self->began + self->producer.transaction_micros / 4;
	return true;
}

static bool
refuse_record(KafkaOutlet *self, rd_kafka_topic_t *topic, const Record *record,
			  rd_kafka_resp_err_t code, Error *error)
{
	KafkaClient *producer = &self->producer;
	bool too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;

	if (producer->refusal == RD_KAFKA_RESP_ERR_NO_ERROR)
		strlcpy(producer->refused_topic, rd_kafka_topic_name(topic),
				sizeof(producer->refused_topic));
	failed(self, "write to Kafka", code, error);
	if (too_large && record->value != NULL)
		error_detail(error, "Its value has %d bytes.", record->value->len);
	return false;
}

static bool
produce(KafkaOutlet *self, rd_kafka_topic_t *topic, int32 partition, const Record *record,
		Error *error)
{
	static const StringInfoData none = {0};
	const StringInfoData *key = record->key != NULL ? record->key : &none;
	const StringInfoData *value = record->value != NULL ? record->value : &none;
	const StringInfoData *header = record->header != NULL ? record->header_value : &none;

	if (self->began == 0 && !begin(self, error))
		return false;
	for (int64 began = 0;; began = began != 0 ? began : clock_steady())
	{
		rd_kafka_resp_err_t code = rd_kafka_producev(
			self->producer.handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
			RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key->data, key->len),
			RD_KAFKA_V_VALUE(value->data, value->len),
			record->header != NULL ? RD_KAFKA_VTYPE_HEADER : RD_KAFKA_VTYPE_END, record->header,
			(const void *) header->data, (ssize_t) header->len, RD_KAFKA_V_END);

		if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
			return true;
		if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
			return refuse_record(self, topic, record, code, error);
		rd_kafka_poll(self->producer.handle, FULL_QUEUE_MS);
		if (began != 0 && !kafka_is_patient(&self->producer, "write to Kafka", began, error))
			return false;
	}
}

/* Records without a key have an order only if they all go to one partition. */
static bool
put(Outlet *outlet, const Record *record, Error *error)
{
	KafkaOutlet *self = (KafkaOutlet *) outlet;
	TableName table = record->table != NULL ? *record->table : (TableName){"", ""};
	rd_kafka_topic_t *topic = name_hash_get(self->topics, table);
	int partitions;

	if (topic == NULL)
	{
		scoped_text char *name = topic_name(self, record->table);
		bool ok = open_topic(self, name, &topic, error);

		*name_hash_put(self->topics, table) = topic;
		if (!ok)
			return false;
	}
	if (!record->everywhere)
		return produce(self, topic, record->key != NULL ? RD_KAFKA_PARTITION_UA : 0, record, error);
	if (!await_partitions(self, topic, &partitions, error))
		return false;
	for (int32 partition = 0; partition < partitions; partition++)
	{
		if (!produce(self, topic, partition, record, error))
			return false;
	}
	return true;
}

static bool
flush(Outlet *outlet, Error *error)
{
	KafkaOutlet *self = (KafkaOutlet *) outlet;

	rd_kafka_poll(self->producer.handle, 0);
	return self->producer.refusal == RD_KAFKA_RESP_ERR_NO_ERROR ||
		   failed(self, "write to Kafka", self->producer.refusal, error);
}

static bool
put_note(KafkaOutlet *self, const char *name, const json_t *note, Error *error)
{
	scoped_text char *text = json_dumps(note, JSON_COMPACT | JSON_ENCODE_ANY);
	scoped_string(key);
	scoped_string(value);

	appendStringInfoString(&key, name);
	appendStringInfoString(&value, text);
	return produce(self, self->notes_topic, 0,
				   &(Record){.key = &key, .value = json_is_null(note) ? NULL : &value}, error);
}

static bool
commit(Outlet *outlet, json_t *notes, Lsn position, bool patient pg_attribute_unused(),
	   Error *error)
{
	KafkaOutlet *self = (KafkaOutlet *) outlet;
	const char *name;
	json_t *note;

	json_object_foreach (notes, name, note)
	{
		if (!put_note(self, name, note, error))
			return false;
	}
	if (!call_until_done(self, rd_kafka_commit_transaction, "commit to Kafka", error))
		return false;
	self->producer.trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
	self->producer.trouble_text[0] = '\0';
	self->began = outlet->split_at = 0;
	outlet->durable = position;
	return true;
}

static bool
read_notes(Outlet *outlet, json_t *notes, Error *error)
{
	return kafka_notes_read(&((KafkaOutlet *) outlet)->notes, false, notes, error);
}

static bool
take(Outlet *outlet, json_t *notes, Error *error)
{
	KafkaOutlet *self = (KafkaOutlet *) outlet;
	bool ok =
		kafka_open(&self->producer, RD_KAFKA_PRODUCER, self->notes_name, error) &&
		kafka_notes_prepare(&self->notes, &self->producer, error) &&
		open_topic(self, self->notes_name, &self->notes_topic, error) &&
		call_until_done(self, rd_kafka_init_transactions, "start a producer in Kafka", error) &&
		kafka_notes_read(&self->notes, true, notes, error);

	kafka_notes_close(&self->notes);
	return ok;
}

static bool
forget(Outlet *outlet, json_t *notes, Error *error)
{
	json_auto_t *removed = json_object();
	const char *name;
	json_t *note;

	if (!take(outlet, notes, error))
		return false;
	json_object_foreach (notes, name, note)
		json_object_set_new(removed, name, json_null());
	return json_object_size(removed) == 0 || commit(outlet, removed, LSN_NONE, true, error);
}

/* A transaction that stays open holds up the consumers until the next start, or its timeout. */
static void
free_outlet(Outlet *outlet)
{
	KafkaOutlet *self = (KafkaOutlet *) outlet;
	rd_kafka_error_t *failure =
		self->began != 0 ? rd_kafka_abort_transaction(self->producer.handle, ABORT_MS) : NULL;

	if (failure != NULL)
		rd_kafka_error_destroy(failure);
	hash_free(self->topics, close_topic);
	if (self->notes_topic != NULL)
		close_topic(self->notes_topic);
	kafka_notes_close(&self->notes);
	kafka_close(&self->producer);
	pg_free(self->notes_name);
	pg_free(self);
}

Outlet *
outlet_kafka(const ReplicationSpec *spec, Error *error pg_attribute_unused())
{
	KafkaOutlet *self = pg_malloc(sizeof(KafkaOutlet));
	char *notes_name = psprintf("%s.walferry-state-%s", topic_prefix(spec), spec->name);

	*self = (KafkaOutlet){.outlet = {.by_table = true,
									 .read = read_notes,
									 .take = take,
									 .put = put,
									 .flush = flush,
									 .commit = commit,
									 .forget = forget,
									 .free = free_outlet},
						  .spec = spec,
						  .producer = {.spec = spec},
						  .notes = {.consumer = {.spec = spec}, .name = notes_name},
						  .notes_name = notes_name,
						  .topics = hash_create()};
	return &self->outlet;
}

#else

Outlet *
outlet_kafka(const ReplicationSpec *spec pg_attribute_unused(), Error *error)
{
	error_set_kind(error, ERROR_USAGE, "this build of walferry cannot write to Kafka");
	error_hint(error, "Install librdkafka's development package, and build it again.");
	return NULL;
}

#endif
