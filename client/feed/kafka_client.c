#include "postgres_fe.h"

#ifdef HAVE_RDKAFKA

#include <limits.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "feed/kafka_client.h"

#define SIGNAL_MICROS (3 * MICROS_PER_SECOND)
#define CREATION_MICROS (5 * MICROS_PER_SECOND)
#define CREATION_PAUSE_MS 10
#define METADATA_MS 2000
#define QUEUE_KBYTES 8192

/* What the user may change. Debezium places keys as this partitioner does. */
static const char *const defaults[] = {"client.id=walferry", NULL};
static const char *const producer_defaults[] = {"partitioner=murmur2_random", "retry.backoff.ms=20",
												NULL};

/* What exactly-once rests on. */
static const char *const producer_rules[] = {"enable.idempotence=true", "acks=all",
											 "delivery.report.only.error=true", NULL};
static const char *const consumer_rules[] = {
	"isolation.level=read_committed", "enable.partition.eof=true",
	"enable.auto.commit=false",		  "allow.auto.create.topics=false",
	"fetch.wait.max.ms=10",			  "queued.max.messages.kbytes=2048",
	"auto.offset.reset=earliest",	  NULL};

static void
log_line(const rd_kafka_t *handle pg_attribute_unused(), int level pg_attribute_unused(),
		 const char *facility, const char *text)
{
	log_debug("librdkafka: %s: %s", facility, text);
}

/* The library reports a connection that is lost amid SASL as a failed authentication. */
static bool
is_lost_connection(const char *reason)
{
	return strstr(reason, rd_kafka_err2str(RD_KAFKA_RESP_ERR__TRANSPORT)) != NULL ||
		   strstr(reason, rd_kafka_err2str(RD_KAFKA_RESP_ERR__TIMED_OUT)) != NULL;
}

static void
note_trouble(rd_kafka_t *handle pg_attribute_unused(), int code, const char *reason, void *opaque)
{
	KafkaClient *client = opaque;

	if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		return;
	client->trouble = is_lost_connection(reason) ? RD_KAFKA_RESP_ERR__TRANSPORT : code;
	strlcpy(client->trouble_text, reason, sizeof(client->trouble_text));
}

static void
note_refusal(rd_kafka_t *handle pg_attribute_unused(), const rd_kafka_message_t *message,
			 void *opaque)
{
	KafkaClient *client = opaque;

	if (client->refusal != RD_KAFKA_RESP_ERR_NO_ERROR ||
		message->err == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
		message->err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)
		return;
	client->refusal = message->err;
	strlcpy(client->refused_topic, rd_kafka_topic_name(message->rkt),
			sizeof(client->refused_topic));
}

/* The library's own message may repeat the value, which may be a secret. */
static bool
set_property(rd_kafka_conf_t *conf, const char *property, Error *error)
{
	scoped_text char *name = pnstrdup(property, strcspn(property, "="));
	const char *value = property + strlen(name) + 1;
	char problem[512];
	rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, problem, sizeof(problem));

	if (result == RD_KAFKA_CONF_OK)
		return true;
	error_set_kind(error, ERROR_USAGE,
				   result == RD_KAFKA_CONF_UNKNOWN ? "librdkafka has no property \"%s\""
												   : "librdkafka refuses the value of \"%s\"",
				   name);
	if (result == RD_KAFKA_CONF_INVALID && strstr(problem, value) == NULL)
		error_detail(error, "%s", problem);
	return error_hint(error, "Its CONFIGURATION.md lists what --kafka takes.");
}

static bool
set_properties(rd_kafka_conf_t *conf, const char *const *properties, int most, Error *error)
{
	for (int i = 0; i < most && properties[i] != NULL; i++)
	{
		if (!set_property(conf, properties[i], error))
			return false;
	}
	return true;
}

static int64
get_number(const rd_kafka_conf_t *conf, const char *name)
{
	char text[32] = "";
	size_t size = sizeof(text);

	rd_kafka_conf_get(conf, name, text, &size);
	return strtoll(text, NULL, 10);
}

static bool
configure(KafkaClient *client, rd_kafka_conf_t *conf, bool producer, const char *id, Error *error)
{
	const FeedSpec *spec = &client->spec->feed;
	scoped_text char *brokers = psprintf("bootstrap.servers=%s", spec->to + strlen(KAFKA_SCHEME));
	scoped_text char *identity = psprintf("transactional.id=%s", id);
	scoped_text char *queue = NULL;

	if (!set_property(conf, brokers, error) || !set_properties(conf, defaults, INT_MAX, error) ||
		(producer && !(set_property(conf, identity, error) &&
					   set_properties(conf, producer_defaults, INT_MAX, error))) ||
		!set_properties(conf, spec->kafka.items, spec->kafka.count, error))
		return false;
	if (!producer)
		return set_properties(conf, consumer_rules, INT_MAX, error);

	/* The queue bounds our memory, but must have room for the largest record. */
	queue = psprintf("queue.buffering.max.kbytes=" INT64_FORMAT,
					 Max(QUEUE_KBYTES, get_number(conf, "message.max.bytes") / 1024 + 1));
	client->transaction_micros = get_number(conf, "transaction.timeout.ms") * MICROS_PER_MS;
	rd_kafka_conf_set_dr_msg_cb(conf, note_refusal);
	return set_property(conf, queue, error) &&
		   set_properties(conf, spec->kafka.items, spec->kafka.count, error) &&
		   set_properties(conf, producer_rules, INT_MAX, error);
}

bool
kafka_open(KafkaClient *client, rd_kafka_type_t type, const char *id, Error *error)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char problem[512];

	rd_kafka_conf_set_opaque(conf, client);
	rd_kafka_conf_set_log_cb(conf, log_line);
	rd_kafka_conf_set_error_cb(conf, note_trouble);
	if (configure(client, conf, type == RD_KAFKA_PRODUCER, id, error))
	{
		client->handle = rd_kafka_new(type, conf, problem, sizeof(problem));
		if (client->handle != NULL)
			return true;
		error_set_kind(error, ERROR_USAGE, "librdkafka refuses its properties: %s", problem);
	}
	rd_kafka_conf_destroy(conf);
	return false;
}

void
kafka_close(KafkaClient *client)
{
	if (client->handle == NULL)
		return;
	if (rd_kafka_type(client->handle) == RD_KAFKA_PRODUCER)
	{
		rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
		rd_kafka_poll(client->handle, 0);
	}
	rd_kafka_destroy(client->handle);
	client->handle = NULL;
}

bool
kafka_lacks_topic(const KafkaClient *client, const char *topic, Error *error)
{
	error_set(error, "Kafka has no topic \"%s\"", topic);
	error->retry = client->spec->until == UNTIL_NEVER;
	return error_detail(
		error,
		"Create it, or turn on auto.create.topics.enable on the broker. Nothing is lost meanwhile.");
}

static bool
is_denial(rd_kafka_resp_err_t code)
{
	return code == RD_KAFKA_RESP_ERR__AUTHENTICATION ||
		   code == RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED ||
		   code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
		   code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
		   code == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
}

bool
kafka_failed(KafkaClient *client, const char *action, rd_kafka_resp_err_t code, Error *error)
{
	rd_kafka_poll(client->handle, 0);
	if (code == RD_KAFKA_RESP_ERR__FATAL)
		code = rd_kafka_fatal_error(client->handle, NULL, 0);
	if (code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED)
	{
		error_set_kind(error, ERROR_IN_USE, "Kafka has fenced this writer of the feed");
		return error_detail(error, "Another has started with the same transactional.id.");
	}
	code = client->refusal != RD_KAFKA_RESP_ERR_NO_ERROR ? client->refusal : code;
	if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC)
		return kafka_lacks_topic(client, client->refused_topic, error);
	if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
		code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE)
	{
		error_set_kind(error, ERROR_STOPPED, "a record is too large for the topic \"%s\"",
					   client->refused_topic);
		return error_hint(
			error,
			"Raise both the topic's max.message.bytes and --kafka message.max.bytes=BYTES, or leave the column out with \"exclude-columns\". Then run again; nothing is lost.");
	}
	error_set(error, "could not %s: %s", action, rd_kafka_err2str(code));
	if (client->refused_topic[0] != '\0')
		error_detail(error, "The topic is \"%s\".", client->refused_topic);
	if (client->trouble_text[0] != '\0')
		error_detail(error, "%s", client->trouble_text);
	if (code == RD_KAFKA_RESP_ERR_INVALID_RECORD)
		error_hint(error, "A compacted topic takes no record without a key.");
	error->retry = !is_denial(code) && code != RD_KAFKA_RESP_ERR_INVALID_RECORD &&
				   code != RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION &&
				   code != RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT;
	return false;
}

bool
kafka_is_patient(KafkaClient *client, const char *action, int64 began, Error *error)
{
	int64 now = clock_steady();

	rd_kafka_poll(client->handle, 0);
	if (interrupt_requested() && client->signalled_at == 0)
		client->signalled_at = now;
	if (client->signalled_at != 0 && now - client->signalled_at >= SIGNAL_MICROS)
		return interrupt_error(error);
	if (is_denial(client->trouble) || client->trouble == RD_KAFKA_RESP_ERR__SSL)
		return kafka_failed(client, action, client->trouble, error);
	return now - began < client->spec->network_timeout * MICROS_PER_SECOND ||
		   kafka_failed(client, action, RD_KAFKA_RESP_ERR__TIMED_OUT, error);
}

bool
kafka_count_partitions(KafkaClient *client, rd_kafka_topic_t *topic, bool awaited, int *count,
					   Error *error)
{
	const char *action = "reach Kafka";
	int64 began = clock_steady();
	int64 missed_at = 0;

	do
	{
		const rd_kafka_metadata_t *metadata = NULL;
		rd_kafka_resp_err_t code =
			rd_kafka_metadata(client->handle, 0, topic, &metadata, METADATA_MS);

		*count = 0;
		if (metadata != NULL)
		{
			code = metadata->topic_cnt > 0 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__PARTIAL;
			*count = metadata->topic_cnt > 0 ? metadata->topics[0].partition_cnt : 0;
			rd_kafka_metadata_destroy(metadata);
		}
		if (*count > 0)
			return true;
		if (is_denial(code) || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
		{
			strlcpy(client->refused_topic, rd_kafka_topic_name(topic),
					sizeof(client->refused_topic));
			return kafka_failed(client, "use a topic", code, error);
		}
		if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
		{
			missed_at = missed_at != 0 ? missed_at : clock_steady();
			if (!awaited || clock_steady() - missed_at >= CREATION_MICROS)
				return true;
		}
		pg_usleep(CREATION_PAUSE_MS * MICROS_PER_MS);
	} while (kafka_is_patient(client, action, missed_at != 0 ? missed_at + CREATION_MICROS : began,
							  error));
	return false;
}

#endif
