#include "postgres_fe.h"

#include "copy/sessions.h"
#include "state/fragments.h"
#include "state/state.h"

bool
sessions_expel(Conn *target, const char *name, Error *error)
{
	/* Where this role may not end them, they end by themselves. */
	if (!conn_run(target, error,
				  "SELECT pg_terminate_backend(pid) FROM " SEEKERS_OF(
					  LOCK_WORKER) " AND pid <> pg_backend_pid()",
				  name) &&
		!error_is(error, "42501"))
		return false;
	return conn_run(target, error, "SELECT pg_advisory_xact_lock(" LOCK_WORKER ")", name);
}

/* A client that took over the name before this session locked would not have waited for it. */
bool
sessions_join(Conn *target, const char *name, int lock_holder, Error *error)
{
	int holder;

	if (!conn_run(target, error, "SELECT pg_advisory_lock_shared(" LOCK_WORKER ")", name) ||
		!state_lock_holder(target, name, &holder, error))
		return false;
	if (holder == lock_holder)
		return true;
	error_set(error, "lost the lock of \"%s\" on the target", name);
	error->retry = true;
	return false;
}

Conn *
sessions_connect_like(const Conn *model, const Endpoint *endpoint, const char *name,
					  int lock_holder, Error *error)
{
	Conn *target = conn_open(endpoint, CONN_TARGET | CONN_WRITER, error);

	if (target != NULL && sessions_join(target, name, lock_holder, error))
	{
		target->kept_encoding = model->kept_encoding;
		target->source_paths = model->source_paths != NULL ? pg_strdup(model->source_paths) : NULL;
		return target;
	}
	conn_close(target);
	return NULL;
}

Conn *
sessions_connect(Conn *target, const Endpoint *endpoint, const char *name, Error *error)
{
	int holder;

	return state_lock_holder(target, name, &holder, error)
			   ? sessions_connect_like(target, endpoint, name, holder, error)
			   : NULL;
}
