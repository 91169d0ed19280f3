/*
 * DDL replication is not available yet: nothing is recorded, and so no record arrives.
 */
#include "postgres_fe.h"

#include "schema/ddl.h"

bool
ddl_prepare(Conn *source pg_attribute_unused(), const char *name pg_attribute_unused(),
			bool required, bool *active, Error *error)
{
	*active = false;
	return !required || error_set(error, "this build cannot replicate DDL");
}

bool
ddl_remove(Conn *source pg_attribute_unused(), const char *name pg_attribute_unused(),
		   Error *error pg_attribute_unused())
{
	return true;
}

DdlFollower *
ddl_follower_create(const char *name pg_attribute_unused(),
					const Mapping *mapping pg_attribute_unused())
{
	return NULL;
}

void
ddl_follower_free(DdlFollower *follower pg_attribute_unused())
{
}

bool
ddl_handle_records(void *context pg_attribute_unused(), Conn *target pg_attribute_unused(),
				   const Transaction *transaction pg_attribute_unused(),
				   const Change *records pg_attribute_unused(), int count pg_attribute_unused(),
				   Error *error)
{
	return error_set(error, "this build cannot replicate DDL");
}

bool
ddl_handle_echo(void *context, Conn *target, const Transaction *transaction, const Change *records,
				int count, Error *error)
{
	return ddl_handle_records(context, target, transaction, records, count, error);
}

bool
ddl_after_copy(Conn *target pg_attribute_unused(), const char *name pg_attribute_unused(),
			   Error *error pg_attribute_unused())
{
	return true;
}

void
ddl_follower_copy_new_tables(DdlFollower *follower pg_attribute_unused())
{
}

bool
ddl_needs_copy(const Change *record pg_attribute_unused(),
			   const Mapping *mapping pg_attribute_unused(),
			   bool copy_new_tables pg_attribute_unused(),
			   void (*found)(void *argument, Oid table) pg_attribute_unused(),
			   void *argument pg_attribute_unused(), Error *error)
{
	return error_set(error, "this build cannot replicate DDL");
}
