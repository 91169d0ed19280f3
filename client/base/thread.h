/*
 * Starting a thread.
 */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

#include "base/error.h"

/* Its messages name the same database as this thread's. The caller joins it. */
extern bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, Error *error);

#endif
