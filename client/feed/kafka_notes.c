#include "postgres_fe.h"

#ifdef HAVE_RDKAFKA

#include "base/log.h"
#include "feed/kafka_notes.h"

#define ADMIN_MS 10000
#define OFFSETS_MS 2000
#define OFFSETS_PAUSE_MS 50
#define READING "read the feed's position from Kafka"

/* A start reads all of the last segment. Some hosted services allow no smaller one. */
#define SEGMENT_BYTES "52428800"

static bool
take_note(KafkaNotes *self, const rd_kafka_message_t *message, json_t *notes, Error *error)
{
	scoped_text char *key = pnstrdup(message->key != NULL ? message->key : "", message->key_len);

	self->next = message->offset + 1;
	if (message->payload == NULL)
		json_object_del(notes, key);
	else if (json_object_set_new(
				 notes, key, json_loadb(message->payload, message->len, JSON_DECODE_ANY, NULL)) !=
			 0)
		return error_set(error, "the topic \"%s\" has a record that is not a feed's", self->name);
	return true;
}

/*
 * A replica, or a leader that is new, may tell a reader of an end that is not the latest. The
 * answer to this question never goes back: a new leader refuses it until it is sure.
 */
static bool
find_end(KafkaNotes *self, int64_t *end, Error *error)
{
	int64 began = clock_steady();
	int64_t first;

	while (rd_kafka_query_watermark_offsets(self->consumer.handle, self->name, 0, &first, end,
											OFFSETS_MS) != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		pg_usleep(OFFSETS_PAUSE_MS * MICROS_PER_MS);
		if (!kafka_is_patient(&self->consumer, READING, began, error))
			return false;
	}
	return true;
}

static bool
consume(KafkaNotes *self, int64_t end, json_t *notes, Error *error)
{
	int64 began = clock_steady();

	for (;;)
	{
		rd_kafka_message_t *message = rd_kafka_consume(self->topic, 0, KAFKA_TICK_MS);
		rd_kafka_resp_err_t code = message != NULL ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
		bool ok = code != RD_KAFKA_RESP_ERR_NO_ERROR || take_note(self, message, notes, error);
		bool ended = code == RD_KAFKA_RESP_ERR__PARTITION_EOF && message->offset >= end;

		if (message != NULL)
			rd_kafka_message_destroy(message);
		if (!ok || ended)
			return ok;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
			began = clock_steady();
		else if (code != RD_KAFKA_RESP_ERR__TIMED_OUT && code != RD_KAFKA_RESP_ERR__PARTITION_EOF)
			return kafka_failed(&self->consumer, READING, code, error);
		else if (!kafka_is_patient(&self->consumer, READING, began, error))
			return false;
	}
}

bool
kafka_notes_read(KafkaNotes *self, bool must_exist, json_t *notes, Error *error)
{
	int64_t end;
	int partitions;
	bool ok;

	if (self->consumer.handle == NULL && !kafka_open(&self->consumer, RD_KAFKA_CONSUMER, "", error))
		return false;
	if (self->topic == NULL)
		self->topic = rd_kafka_topic_new(self->consumer.handle, self->name, NULL);
	if (self->topic == NULL)
		return kafka_failed(&self->consumer, "use a topic", rd_kafka_last_error(), error);
	if (!kafka_count_partitions(&self->consumer, self->topic, must_exist, &partitions, error))
		return false;
	self->exists = partitions > 0;
	if (!self->exists)
		return !must_exist || kafka_lacks_topic(&self->consumer, self->name, error);
	if (!find_end(self, &end, error))
		return false;
	if (rd_kafka_consume_start(self->topic, 0, self->next) != 0)
		return kafka_failed(&self->consumer, "read from Kafka", rd_kafka_last_error(), error);
	ok = consume(self, end, notes, error);
	rd_kafka_consume_stop(self->topic, 0);
	return ok;
}

/* The broker's answer to a request for its administration. Its error is in the event. */
static rd_kafka_event_t *
administer(const KafkaClient *producer, rd_kafka_NewTopic_t *created,
		   rd_kafka_ConfigResource_t *described)
{
	rd_kafka_queue_t *queue = rd_kafka_queue_new(producer->handle);
	rd_kafka_AdminOptions_t *options =
		rd_kafka_AdminOptions_new(producer->handle, RD_KAFKA_ADMIN_OP_ANY);
	rd_kafka_event_t *answer;

	rd_kafka_AdminOptions_set_request_timeout(options, ADMIN_MS, NULL, 0);
	if (created != NULL)
		rd_kafka_CreateTopics(producer->handle, &created, 1, options, queue);
	else
		rd_kafka_DescribeConfigs(producer->handle, &described, 1, options, queue);
	answer = rd_kafka_queue_poll(queue, -1);
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_queue_destroy(queue);
	return answer;
}

static rd_kafka_resp_err_t
create_topic(const KafkaNotes *self, const KafkaClient *producer)
{
	rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(self->name, 1, -1, NULL, 0);
	rd_kafka_resp_err_t code;
	rd_kafka_event_t *answer;
	size_t count;

	rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
	rd_kafka_NewTopic_set_config(topic, "segment.bytes", SEGMENT_BYTES);
	answer = administer(producer, topic, NULL);
	code = rd_kafka_event_error(answer);
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		code = rd_kafka_topic_result_error(rd_kafka_CreateTopics_result_topics(
			rd_kafka_event_CreateTopics_result(answer), &count)[0]);
	rd_kafka_event_destroy(answer);
	rd_kafka_NewTopic_destroy(topic);
	return code;
}

/* For the caller to free; NULL if the broker does not tell. */
static char *
find_policy(const KafkaNotes *self, const KafkaClient *producer)
{
	rd_kafka_ConfigResource_t *topic =
		rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, self->name);
	rd_kafka_event_t *answer = administer(producer, NULL, topic);
	const rd_kafka_ConfigEntry_t **entries = NULL;
	char *policy = NULL;
	size_t count = 0;

	if (rd_kafka_event_error(answer) == RD_KAFKA_RESP_ERR_NO_ERROR)
		entries = rd_kafka_ConfigResource_configs(
			rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer),
													  &count)[0],
			&count);
	for (size_t i = 0; policy == NULL && entries != NULL && i < count; i++)
	{
		const char *value = rd_kafka_ConfigEntry_value(entries[i]);

		if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), "cleanup.policy") == 0 && value != NULL)
			policy = pg_strdup(value);
	}
	rd_kafka_event_destroy(answer);
	rd_kafka_ConfigResource_destroy(topic);
	return policy;
}

bool
kafka_notes_prepare(const KafkaNotes *self, KafkaClient *producer, Error *error)
{
	scoped_text char *policy = NULL;

	if (!self->exists)
	{
		rd_kafka_resp_err_t code = create_topic(self, producer);

		if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
			log_warning("could not create the topic \"%s\", which needs cleanup.policy=compact: %s",
						self->name, rd_kafka_err2str(code));
		if (code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
			return true;
	}
	policy = find_policy(self, producer);
	if (policy == NULL)
		log_warning("could not check that the topic \"%s\" has cleanup.policy=compact", self->name);
	if (policy == NULL || strcmp(policy, "compact") == 0)
		return true;
	error_set(error, "the topic \"%s\" would lose the feed's position and tables in time",
			  self->name);
	return error_hint(error, "Change its cleanup.policy from \"%s\" to \"compact\".", policy);
}

void
kafka_notes_close(KafkaNotes *self)
{
	if (self->topic != NULL)
		rd_kafka_topic_destroy(self->topic);
	self->topic = NULL;
	kafka_close(&self->consumer);
}

#endif
