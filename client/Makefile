# The client, its unit tests and its fuzz targets.  The top Makefile includes
# this file, so paths are relative to the top of the tree.

ifeq ($(wildcard client/Makefile),)

client unit fuzz:
	$(MAKE) -C .. $@

else

# One client talks to every server version, so it is built against the system's
# libpq whichever server PG_CONFIG names.
CLIENT_PG_CONFIG ?= $(if $(shell command -v pg_config),pg_config,$(PG_CONFIG))
PKG_CONFIG ?= pkg-config
CLANG ?= clang
CFLAGS ?= -O2 -g
FUZZ_RUNS ?= 100000

PG_DIRS := $(shell $(CLIENT_PG_CONFIG) --includedir --includedir-server --libdir --pkglibdir 2>/dev/null)
MICROHTTPD ?= $(shell $(PKG_CONFIG) --exists libmicrohttpd 2>/dev/null && echo yes)
RDKAFKA ?= $(shell $(PKG_CONFIG) --atleast-version=1.8 rdkafka 2>/dev/null && echo yes)
PACKAGES := jansson yaml-0.1 libzstd libcrypto $(if $(filter yes,$(MICROHTTPD)),libmicrohttpd) \
	$(if $(filter yes,$(RDKAFKA)),rdkafka)

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes \
	-Wstrict-prototypes -Wold-style-definition -Wvla -Wpointer-arith -Wwrite-strings -Wundef \
	-Wimplicit-fallthrough -Wmissing-format-attribute -Werror=implicit-function-declaration

# PostgreSQL's headers assume -fno-strict-aliasing.
CLIENT_FLAGS := -std=c11 -pthread -fno-strict-aliasing -D_GNU_SOURCE -DWALFERRY_VERSION='"$(VERSION)"' \
	$(if $(filter libmicrohttpd,$(PACKAGES)),-DHAVE_MICROHTTPD) $(if $(filter rdkafka,$(PACKAGES)),-DHAVE_RDKAFKA) \
	-Iclient -Ibuild/generated $(addprefix -isystem ,$(filter-out /usr/include,$(wordlist 1,2,$(PG_DIRS)))) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null)) $(WARNINGS)
CLIENT_LIBS := -L$(word 4,$(PG_DIRS)) -L$(word 3,$(PG_DIRS)) -lpgcommon -lpgport -lpq \
	$(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lm

# Instrumented builds use clang: gcc's UBSan ignores log_path when ASan is on
# too, and the tests rely on it to see every report.  The server's headers were
# configured for gcc, and name a format attribute that clang does not know.
SANITIZERS := -O1 -g -fno-omit-frame-pointer -DUSE_ASSERT_CHECKING -fno-sanitize-recover=all
COMPILE_client := $(CC) $(CLIENT_FLAGS) $(CPPFLAGS) $(CFLAGS)
COMPILE_sanitize := $(CLANG) $(CLIENT_FLAGS) -Wno-ignored-attributes $(SANITIZERS) -fsanitize=address,undefined
COMPILE_thread := $(CLANG) $(CLIENT_FLAGS) -Wno-ignored-attributes $(SANITIZERS) -fsanitize=thread
COMPILE_coverage := $(CC) $(CLIENT_FLAGS) -O0 -g --coverage -fprofile-update=atomic
COMPILE_fuzz := $(COMPILE_sanitize) -fsanitize=fuzzer-no-link

FLAVORS := client sanitize thread coverage fuzz
FLAVOR := $(if $(filter thread,$(SANITIZE)),thread,$(if $(SANITIZE),sanitize,$(if $(COVERAGE),coverage,client)))
PROGRAM := $(if $(filter client,$(FLAVOR)),bin,build/$(FLAVOR))/walferry

MAIN_SOURCE := client/command/main.c
LIBRARY_SOURCES := $(filter-out $(MAIN_SOURCE),$(sort $(wildcard client/*/*.c client/*/*/*.c)))
UNIT_SOURCES := $(sort $(wildcard t/unit/*_test.c))
FUZZ_SOURCES := $(sort $(wildcard t/fuzz/*_fuzz.c))
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=build/$(FLAVOR)/%)
FUZZ_PROGRAMS := $(FUZZ_SOURCES:%.c=build/fuzz/%)

.PHONY: client unit fuzz FORCE

client: $(PROGRAM)

# Keep the words $(1) in the target, touching it only when they change.
record = @mkdir -p $(@D) && printf '%s\n' $(1) >$@.$$$$ && \
	if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

# Print the whole command under V=1, otherwise a short line.
brief = $(if $(V),,@$(if $(QUIET),,echo '  $(1) $@';))

build/sources: FORCE
	$(call record,$(LIBRARY_SOURCES))

define FLAVOR_RULES
build/$(1)/flags: FORCE
	$$(call record,$$(COMPILE_$(1)) $$(LDFLAGS))

build/$(1)/%.o: %.c build/$(1)/flags
	@mkdir -p $$(@D)
	$$(call brief,CC) $$(COMPILE_$(1)) -MMD -MP -c -o $$@ $$<

# "q" rather than "r": files in different folders share base names.
build/$(1)/libwalferry.a: $$(LIBRARY_SOURCES:%.c=build/$(1)/%.o) build/sources
	@mkdir -p $$(@D) && rm -f $$@ && $$(AR) qcs $$@ $$(filter %.o,$$^)

-include $$(wildcard build/$(1)/client/*/*.d build/$(1)/client/*/*/*.d build/$(1)/t/*/*.d)
endef
$(foreach flavor,$(FLAVORS),$(eval $(call FLAVOR_RULES,$(flavor))))

# The DDL recorder, which the client installs, and whose queries it describes objects with.
build/generated/recorder_sql.inc: $(sort $(wildcard recorder/*.sql))
	@mkdir -p $(@D)
	$(call brief,GEN) od -An -v -tu1 $^ | sed 's/[0-9][0-9]*/&,/g' >$@

$(foreach flavor,$(FLAVORS),build/$(flavor)/client/schema/describe.o) \
	build/lint/client/schema/describe.c.ok: build/generated/recorder_sql.inc

# What "serve" sends as it is: the console, and the API's specification.
build/generated/assets.inc: $(sort $(wildcard $(addprefix console/*.,html css js svg))) client/serve/openapi.json
	@mkdir -p $(@D)
	$(call brief,GEN) for file in $^; do echo "{\"$${file##*/}\", (const unsigned char[]){"; \
		od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g'; echo '0}},'; done >$@

$(foreach flavor,$(FLAVORS),build/$(flavor)/client/serve/assets.o) \
	build/lint/client/serve/assets.c.ok: build/generated/assets.inc

# client/a/b.sql becomes the string b_sql, in "a/b.sql.h", without its comments.
QUERY_HEADERS := $(patsubst client/%.sql,build/generated/%.sql.h,$(wildcard client/*/*.sql client/*/*/*.sql))

build/generated/%.sql.h: client/%.sql
	@mkdir -p $(@D)
	$(call brief,GEN) { echo 'static const char $(notdir $*)_sql[] ='; \
		sed -e '/^ *--/d' -e 's/[\\"?]/\\&/g' -e 's/^ */"/' -e 's/$$/\\n"/' $<; echo ';'; } >$@

$(foreach flavor,$(FLAVORS),$(LIBRARY_SOURCES:%.c=build/$(flavor)/%.o)) \
	$(LIBRARY_SOURCES:%=build/lint/%.ok): | $(QUERY_HEADERS)

$(PROGRAM): build/$(FLAVOR)/$(MAIN_SOURCE:.c=.o) build/$(FLAVOR)/libwalferry.a
	@mkdir -p $(@D)
	$(call brief,LD) $(COMPILE_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS)

$(UNIT_PROGRAMS): %: %.o build/$(FLAVOR)/libwalferry.a
	$(call brief,LD) $(COMPILE_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS) -lcmocka

$(FUZZ_PROGRAMS): %: %.o build/fuzz/libwalferry.a
	$(call brief,LD) $(COMPILE_fuzz) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS)

# Those of the programs $(1) whose names contain a word of T; all without T.
selected = $(if $(T),$(foreach program,$(1),$(if $(strip $(foreach word,$(basename $(notdir $(T))),\
	$(findstring $(word),$(notdir $(program))))),$(program))),$(1))

unit: $(call selected,$(UNIT_PROGRAMS))
	@test -n "$^" || { echo "no unit test matches" >&2; exit 1; }
	@status=0; for program in $^; do echo "$$program"; $$program || status=1; done; exit $$status

fuzz: $(call selected,$(FUZZ_PROGRAMS))
	@tools/run-fuzzers $(FUZZ_RUNS) $^

endif
