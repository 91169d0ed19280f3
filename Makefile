# walferry's entry points; docs/development.md describes them.

# The server that the plugin is built for and that the tests run on.
PG_CONFIG ?= pg_config
export PG_CONFIG

VERSION := $(shell cat VERSION)
CORES := $(shell nproc 2>/dev/null || echo 1)
MAKEFLAGS += --no-print-directory

.DELETE_ON_ERROR:
.PHONY: all plugin demo demo-console check check-client check-packages check-versions check-threads check-oracle coverage tap soak regress lint bench clean

all: client plugin

include client/Makefile
include packaging/install.mk
include tools/lint.mk

plugin:
	+$(call brief,MAKE) tools/make-plugin $(if $(V),,--silent)

# Targets that install packages go on in a new make, which sees what they installed.
demo demo-console:
	@tools/install-packages build
	@echo "Building walferry"
	@$(MAKE) -j$(CORES) --silent QUIET=1 all
	@WALFERRY_PROGRAM=$(PROGRAM) tools/$@

check:
	@tools/install-packages build test $(if $(SANITIZE),sanitize)
	@$(MAKE) --keep-going regress check-client

check-client:
	@echo "Building the client"
	@$(MAKE) -j$(CORES) --silent QUIET=1 $(PROGRAM) $(UNIT_PROGRAMS)
	@$(MAKE) --keep-going unit tap JOBS=$(or $(JOBS),$(shell expr $(CORES) + 1))

# The reader's thread, the workers of the copy, apply and verify, and the watcher and the metrics beside them.
THREADED_TESTS := t/016_*.pl t/02[0-2]_*.pl t/340_*.pl t/400_*.pl t/424_*.pl
check-threads:
	@tools/install-packages build test sanitize
	@$(MAKE) -j$(CORES) client SANITIZE=thread
	@$(MAKE) tap SANITIZE=thread JOBS=$(or $(JOBS),$(CORES)) LOG_NAME=thread T="$(or $(T),$(THREADED_TESTS))"

# Against the server of ORACLE_DBSERVER, ORACLE_USER and ORACLE_PASSWORD; see docs/sql/key-log-oracle.md.
check-oracle:
	@tools/install-packages build test
	@WALFERRY_TEST_ORACLE=1 $(MAKE) tap V=1 LOG_NAME=oracle T=t/125_key_log_oracle.pl

# Which of the client's lines the tests run.  T selects tests.
coverage:
	@tools/install-packages build test coverage
	@$(MAKE) -j$(CORES) client COVERAGE=1
	@find build/coverage -name '*.gcda' -delete
	@$(MAKE) tap LONG=1 COVERAGE=1 JOBS=$(or $(JOBS),$(shell expr $(CORES) + 1)) LOG_NAME=coverage
	@mkdir -p build/coverage/html
	@gcovr --filter client/ --print-summary --html-details build/coverage/html/index.html build/coverage

# These build the tree afresh, for the system's own server.
check-packages:
	@tools/install-packages build test deb
	@$(MAKE) tap PG_CONFIG=pg_config JOBS=$(CORES) LOG_NAME=packages T="$(or $(T),$(wildcard t/9*.pl))"

VERSIONS ?= 13 14 15 16 17 18
check-versions:
	@failed=; for version in $(VERSIONS); do \
		echo "=== PostgreSQL $$version"; \
		pg_config=$$(tools/fetch-program postgresql=$$version) && \
			$(MAKE) check PG_CONFIG=$$pg_config LOG_NAME=$$version || failed="$$failed $$version"; \
	done; test -z "$$failed" || { echo "Failed on PostgreSQL$$failed" >&2; exit 1; }

# LONG=1 adds the files that take long or need other programs.  They go first, the slowest at the front,
# so that no core idles at the end.
LONG_TESTS := $(wildcard $(patsubst %,t/%*.pl,422 423 800 810 019 46 580 002 003 021 102 140 022 451 020 700 231 822 401 440 130 811 \
	125 123 821 702 650 830))
SHORT_TESTS := $(filter-out $(LONG_TESTS),$(sort $(wildcard t/[0-8]*.pl)))

# t/1*.pl test the plugin and the extension, which are not instrumented; t/9*.pl the packages.
TAP_FILES := $(filter-out $(if $(SANITIZE),t/1%),$(if $(LONG),$(LONG_TESTS)) $(SHORT_TESTS))

# T selects tests, V=1 shows each assertion, JOBS runs files side by side.
tap: $(PROGRAM)
	@WALFERRY_PROGRAM=$(PROGRAM) tools/run-tests tap $(if $(V),--verbose) --jobs=$(or $(JOBS),1) \
		$(or $(T),$(TAP_FILES))

# SEED, FAULTS, ROUNDS, DURATION and KEEP_GOING: see t/soak/run.pl.
soak:
	@tools/install-packages build test $(if $(SANITIZE),sanitize)
	@$(MAKE) -j$(CORES) $(PROGRAM)
	@WALFERRY_PROGRAM=$(PROGRAM) LOG_NAME=$(or $(LOG_NAME),soak) tools/run-tests soak

regress:
	@tools/run-tests regress $(or $(T),$(sort $(basename $(notdir $(wildcard regress/sql/*.sql)))))

lint:
	@tools/install-packages build lint
	@$(MAKE) -j$(or $(JOBS),$(CORES)) --keep-going --output-sync lint-files

# ROWS, REPEAT, PEERS and SCALE: see bench/run.pl.
bench:
	@tools/install-packages build bench kafka mysql
	@tools/fetch-program kafka debezium
	@$(MAKE) -j$(CORES) all build/bench/delay-proxy build/bench/slow-disk.so
	@WALFERRY_PROGRAM=$(PROGRAM) tools/run-bench

build/bench/delay-proxy: bench/delay_proxy.c
	@mkdir -p $(@D)
	$(call brief,CC) $(COMPILE_client) $(LDFLAGS) -o $@ $<

build/bench/slow-disk.so: bench/slow_disk.c
	@mkdir -p $(@D)
	$(call brief,CC) $(COMPILE_client) $(LDFLAGS) -shared -fPIC -o $@ $<

clean:
	@tools/stage-server --remove-all
	rm -rf bin build
