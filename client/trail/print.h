/*
 * A trail as JSON Lines. Changes look as in the plugin's default format.
 */
#ifndef TRAIL_PRINT_H
#define TRAIL_PRINT_H

#include "trail/scan.h"

/*
 * From this segment to the end, checking every checksum on the way. It stops early if "out" cannot
 * be written, which is for the caller to report.
 */
extern bool trail_print(const Trail *trail, uint64 segment, FILE *out, Error *error);

#endif
