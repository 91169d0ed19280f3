# The server library and the extension. Plain PGXS; also builds from another folder with
#   make -C build -f /path/to/plugin/Makefile PG_CONFIG=...

here := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
walferry_version := $(shell cat $(here)../VERSION)
# Each defines its objects in the extension; the privileges come last.
sql_sources := $(filter-out %/99_privileges.sql,$(sort $(wildcard $(here)../sql/*.sql))) ddl_recorder.sql
update_dir := $(here)../sql/update
releases := $(patsubst from-%.sql,%,$(notdir $(wildcard $(update_dir)/from-*.sql)))

MODULE_big = walferry
PGFILEDESC = "walferry - logical decoding to JSON"
OBJS = $(patsubst %.c,%.o,$(notdir $(sort $(wildcard $(here)*.c))))
MODULEDIR = extension
DATA_built = walferry.control walferry--$(walferry_version).sql $(releases:%=walferry--%--$(walferry_version).sql)

EXTRA_CLEAN = ddl_recorder.sql

# The server loads every library into one name space: export the entry points only.
PG_CFLAGS += -fvisibility=hidden
export_flag = -DPGDLLEXPORT='__attribute__((visibility("default")))'

# Nothing here can be inlined into a query, so bitcode would only make clang a requirement.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

override CPPFLAGS += $(export_flag)

# Look only for sources there, so that objects built for another server are never picked up.
override VPATH =
vpath %.c $(here)

$(OBJS): $(wildcard $(here)*.h)

walferry.control: $(here)walferry.control.in $(here)../VERSION
	sed 's/@VERSION@/$(walferry_version)/' $< >$@

# Indented, so that the update script does not take its statements for the extension's own.
ddl_recorder.sql: $(sort $(wildcard $(here)../recorder/*.sql))
	{ printf '\n%s\n' 'CREATE FUNCTION walferry.ddl_recorder_sql() RETURNS text LANGUAGE sql AS $$function_body$$ SELECT $$script$$'; \
	  sed 's/^/ /' $^; echo '$$script$$::text $$function_body$$;'; } >$@

walferry--$(walferry_version).sql: $(sql_sources) $(here)../sql/99_privileges.sql $(here)../sql
	cat $(filter %.sql,$^) >$@

# end.sql sees to the privileges.
walferry--%--$(walferry_version).sql: $(update_dir)/from-%.sql $(wildcard $(update_dir)/*) $(sql_sources) $(here)../sql
	awk -f $(update_dir)/replace.awk $(sql_sources) >$@.body
	cat $(update_dir)/begin.sql $< $@.body $(update_dir)/end.sql >$@
	rm $@.body
