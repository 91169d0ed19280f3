/*
 * The blocks that accompany changes and copies.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "trail/recorder.h"
#include "trail/sequence_block.h"

bool
record_roster(Recorder *recorder, Error *error)
{
	char *text = roster_write(&recorder->roster);
	bool ok = text != NULL ? appender_set_roster(recorder->appender, text, error)
						   : error_set(error, "out of memory");

	free(text);
	return ok;
}

bool
record_sequences(Recorder *recorder, Error *error)
{
	Sequences sequences = {0};
	StringInfoData block;
	bool ok = sequences_read(recorder->source, recorder->mapping, &sequences, error);

	initStringInfo(&block);
	if (ok)
		sequence_block_encode(&block, &sequences);
	ok = ok && appender_add(recorder->appender, BLOCK_SEQUENCES, block.data, block.len,
							appender_position(recorder->appender), error);
	pfree(block.data);
	sequences_free(&sequences);
	return ok;
}

bool
recorder_warn_large_objects(Recorder *recorder, Error *error)
{
	PGresult *result;

	if (recorder->warned_large_objects)
		return true;
	result = conn_select(recorder->source, error, "SELECT FROM pg_largeobject_metadata LIMIT 1");
	if (PQntuples(result) > 0)
	{
		recorder->warned_large_objects = true;
		error_set(error, "the source has large objects, which a trail does not carry");
		error_detail(error, "Targets get the columns that refer to them, but not the objects.");
		error_hint(error, "Once writes have stopped, move them with: "
						  "pg_dump --data-only --blobs --exclude-schema='*'");
		log_report(LEVEL_WARNING, error);
	}
	return conn_discard(result);
}

bool
record_seal(Recorder *recorder, Error *error)
{
	return record_sequences(recorder, error) && appender_seal(recorder->appender, error) &&
		   recorder_warn_large_objects(recorder, error);
}
