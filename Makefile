# walferry's entry points; docs/development.md describes them.

# The server that the plugin is built for and that the tests run on.
PG_CONFIG ?= pg_config
export PG_CONFIG

VERSION := $(shell cat VERSION)
MAKEFLAGS += --no-print-directory

.DELETE_ON_ERROR:
.PHONY: all plugin clean tap regress

all: client plugin

include client/Makefile

plugin:
	+@tools/make-plugin

TESTED_CLIENT := $(if $(wildcard client/command/main.c),$(PROGRAM))

# T selects tests, V=1 shows each assertion, JOBS runs files side by side.
tap: $(TESTED_CLIENT)
	@WALFERRY_PROGRAM=$(TESTED_CLIENT) tools/run-tests tap $(if $(V),--verbose) --jobs=$(or $(JOBS),1) \
		$(or $(T),$(sort $(wildcard t/[0-8]*.pl)))

regress:
	@tools/run-tests regress $(or $(T),$(sort $(basename $(notdir $(wildcard regress/sql/*.sql)))))

clean:
	@tools/stage-server --remove-all
	rm -rf bin build
