/*
 * Keeps the sink's bindings (stream/bindings.h) in step with the config.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "check/preflight.h"
#include "replication/origin.h"
#include "state/tables.h"
#include "stream/exclusions.h"

bool
subsets_load(Replication *self, Bindings **bindings, Error *error)
{
	json_decref(*bindings);
	*bindings = NULL;
	return (!self->state.exists && mapping_is_empty(&self->spec.mapping)) ||
		   self->sink->load_bindings(self->sink, bindings, error);
}

bool
subsets_check(Replication *self, Error *error)
{
	json_auto_t *stored = NULL;

	return subsets_load(self, &stored, error) &&
		   bindings_check_config(stored, &self->spec.mapping, error);
}

static bool
check_marks(const Replication *self, const Bindings *stored, Error *error)
{
	scoped(tracked_free) TrackedTables tracked = {0};
	bool ok = self->target == NULL || tracked_load(self->target, self->spec.name, &tracked, error);

	foreach_item (table, tracked.tables, tracked.count)
	{
		if (tracked_has_rows(table) && mapping_includes(&self->spec.mapping, table->lineage))
			ok = ok && bindings_check_marks(stored, &self->spec.mapping, table->lineage, error);
	}
	return ok;
}

/* A config with a fault must not have tables copied again. */
static bool
accept_change(const Replication *self, const Bindings *stored, Error *error)
{
	ReplicationSpec quiet = self->spec;

	if (self->state.position == LSN_NONE || bindings_check_config(stored, &quiet.mapping, error))
		return true;
	quiet.warned = true;
	return (self->source == NULL || preflight_names(self->source, &quiet, &self->state, error)) &&
		   check_marks(self, stored, error);
}

/* A feed has them in its definitions. */
bool
subsets_renew_exclusions(Replication *self, Error *error)
{
	const Mapping *mapping = &self->spec.mapping;
	scoped(rebinding_free) Rebinding renewed = {0};
	json_auto_t *stored = NULL;

	if (!subsets_load(self, &stored, error))
		return false;
	if (self->spec.feed.to != NULL ||
		(!exclusions_exist(stored) && !mapping_excludes_columns(mapping)))
		return true;
	if (!exclusions_renew(self->source, mapping, stored, self->state.position, &renewed, error))
		return false;
	if (renewed.changed_count > 0)
		log_info("copying %d table%s again, where an excluded column and another have had one name",
				 renewed.changed_count, text_plural(renewed.changed_count));
	return self->sink->store_bindings(self->sink, &renewed, error);
}

bool
subsets_renew(Replication *self, Error *error)
{
	const Mapping *mapping = &self->spec.mapping;
	scoped(rebinding_free) Rebinding renewed = {0};
	json_auto_t *stored = NULL;

	if (!subsets_load(self, &stored, error) || !accept_change(self, stored, error))
		return false;
	if (self->source == NULL)
		renewed.bindings = bindings_of_config(mapping);
	else if (!bindings_renew(self->source, mapping, stored, self->state.position, &renewed, error))
		return false;
	if (renewed.changed_count > 0)
		log_info("copying %d table%s again, whose filter or masks have changed",
				 renewed.changed_count, text_plural(renewed.changed_count));
	return (renewed.changed_count == 0 &&
			(stored == renewed.bindings || json_equal(stored, renewed.bindings))) ||
		   self->sink->store_bindings(self->sink, &renewed, error);
}
