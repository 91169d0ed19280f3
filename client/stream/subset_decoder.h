/*
 * The tables' subsets, applied to each message as soon as it is decoded. So no reader of the stream
 * ever has a change that is left out, a value without its mask, or a column that is known to be
 * excluded. A relation that may have such a column is marked as "unsure".
 */
#ifndef STREAM_SUBSET_DECODER_H
#define STREAM_SUBSET_DECODER_H

#include "stream/bindings.h"
#include "stream/decoder.h"

typedef struct SubsetStream
{
	const Endpoint *source;
	const char *encoding; /* the kept one */
	const Mapping *mapping;
	const Bindings *bindings; /* the decoder takes a copy */
	/* Gets each record of DDL, and adds the tables that it takes out of their subsets. */
	bool (*bind)(const Change *record, Lsn lsn, const Mapping *mapping, Bindings *bindings,
				 bool *added, Error *error);
	bool numbers_columns; /* the decoder tells their numbers for sure */
	bool filters_by_name; /* the source does, so a table that is renamed loses its filter */
	bool completes_rows;  /* its reader cannot ask the source for a row that enters a filter */
} SubsetStream;

/* Takes the decoder, whose relations have their lineage. The result has no "clone". */
extern Decoder *subset_decoder_wrap(Decoder *inner, SubsetStream stream);

#endif
