/* Keeps the program linking until the copy has its files. */
#include "postgres_fe.h"

#include "copy/copy.h"

__attribute__((weak)) bool
copy_run(Conn *source, Conn *target, const CopyOptions *options, CopyRemainder *remainder,
		 Error *error)
{
	(void) source, (void) target, (void) options, (void) remainder;
	return error_set(error, "the copy is not built yet");
}

__attribute__((weak)) bool
copy_finish(Conn *target, const CopyOptions *options, Error *error)
{
	return copy_run(NULL, target, options, NULL, error);
}

__attribute__((weak)) bool
copy_sequences(Conn *source, Conn *target, const Mapping *mapping, Error *error)
{
	(void) mapping;
	return copy_run(source, target, NULL, NULL, error);
}
