/*
 * The blocks that accompany changes and copies.
 */
#include "postgres_fe.h"

#include "trail/recorder.h"
#include "trail/sequence_block.h"

bool
record_ledger(Recorder *recorder, Error *error)
{
	char *text = ledger_write(&recorder->ledger);
	bool ok = text != NULL ? writer_set_ledger(recorder->writer, text, error)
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
	ok = ok && writer_append(recorder->writer, BLOCK_SEQUENCES, block.data, block.len,
							 writer_position(recorder->writer), error);
	pfree(block.data);
	sequences_free(&sequences);
	return ok;
}

bool
record_seal(Recorder *recorder, Error *error)
{
	return record_sequences(recorder, error) && writer_seal(recorder->writer, error);
}
