/*
 * The blocks that accompany changes and copies.
 */
#include "postgres_fe.h"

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
record_seal(Recorder *recorder, Error *error)
{
	return record_sequences(recorder, error) && appender_seal(recorder->appender, error);
}
