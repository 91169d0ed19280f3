#include "postgres_fe.h"

#include "copy/sessions.h"
#include "state/fragments.h"
#include "state/state.h"

/* Every worker's session holds it, shared. */
#define LOCK_WORKER "2002873351, " LOCK_NAME

bool
workers_expel(Conn *target, const char *name, Error *error)
{
	Error ignored;

	/* Where this role may not end them, they end by themselves. */
	conn_run(target, &ignored,
			 "SELECT pg_terminate_backend(pid) FROM pg_locks, (SELECT " LOCK_WORKER
			 ") k (high, low)"
			 " WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()"
			 " AND (classid, objid) = (high::oid, low::oid)"
			 " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
			 name);
	return conn_run(target, error, "SELECT pg_advisory_xact_lock(" LOCK_WORKER ")", name);
}

/* A client that took over the name before this session locked would not have waited for it. */
bool
workers_join(Conn *target, const char *name, int lock_holder, Error *error)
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
workers_connect_like(const Conn *model, const Endpoint *endpoint, const char *name, int lock_holder,
					 Error *error)
{
	Conn *target = conn_open(endpoint, CONN_TARGET | CONN_WRITER, error);

	if (target != NULL && workers_join(target, name, lock_holder, error))
	{
		target->kept_encoding = model->kept_encoding;
		target->source_paths = model->source_paths != NULL ? pg_strdup(model->source_paths) : NULL;
		return target;
	}
	conn_close(target);
	return NULL;
}

Conn *
workers_connect(Conn *target, const Endpoint *endpoint, const char *name, Error *error)
{
	int holder;

	return state_lock_holder(target, name, &holder, error)
			   ? workers_connect_like(target, endpoint, name, holder, error)
			   : NULL;
}
