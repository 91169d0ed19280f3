/*
 * settings.h
 *		Pins the settings that change how values and type names print.
 *
 * They are set as by SET LOCAL. The server decodes each transaction inside one of its own, which
 * it always rolls back, so the reader's settings return whether or not decoding fails.
 */
#ifndef WALFERRY_SETTINGS_H
#define WALFERRY_SETTINGS_H

/* Call before anything that depends on a setting. Free after the first call in a transaction. */
extern void settings_pin(void);

/* Call at the start of each decoded transaction. */
extern void settings_begin_transaction(void);

#endif
