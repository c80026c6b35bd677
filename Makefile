# make               builds build/lapse, and installs nothing
# make run           builds and starts it; ARGS='--listen localhost:9000' passes options
# make test          runs the tests; TESTS=... picks some
# make install       honours PREFIX and DESTDIR, as does `make uninstall`; `make deb` packages it
# make lint, format  checks the sources; lays out the C
#
# BUILD=build/asan SANITIZE=address,undefined makes a checked copy. WERROR=1 stops at a warning.
# Each tests/*/rules.mk may add targets of its own.

VERSION := 0.1.0
BUILD ?= build
SANITIZE ?=
PREFIX ?= /usr/local

CFLAGS ?= -O2 -g
LIBRARIES := libmicrohttpd libnghttp2 libcjson gnutls nettle

# PACKAGES_<goal> lists the Debian packages that `make <goal>` needs beside BUILD_PACKAGES. A goal
# that has such a list installs what is missing; any other only names it. After a colon comes a
# header or command that will do instead. `make PACKAGES=` skips the check.
BUILD_PACKAGES := gcc:$(firstword $(CC)) libc6-dev:stdio.h pkg-config \
	libmicrohttpd-dev:microhttpd.h libcjson-dev:cjson/cJSON.h libgnutls28-dev:gnutls/gnutls.h \
	libnghttp2-dev:nghttp2/nghttp2.h nettle-dev:nettle/base64.h libxxhash-dev:xxhash.h \
	libunistring-dev:unistr.h
PACKAGES_run := $(BUILD_PACKAGES)
PACKAGES_test := libcmocka-dev:cmocka_pbc.h libcurl4-openssl-dev:curl/curl.h curl jq \
	apache2-utils:ab
PACKAGES_deb := debhelper:dh
PACKAGES_format := clang-format
PACKAGES_lint = $(PACKAGES_test) $(PACKAGES_format) clang-tidy shellcheck flake8 mypy

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection
CHECKING := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DLAPSE_VERSION='"$(VERSION)"' \
	$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -fPIE $(WARNINGS) $(if $(SANITIZE),$(CHECKING),$(HARDENING)) \
	$(CFLAGS)
ALL_LDFLAGS = -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
# Link-time optimisation inlines across the program's files. Its objects hold plain code as well,
# so tests link quickly and no plug-in for ar is needed. That takes GCC. `make LTO=` turns it off.
LTO ?= $(if $(SANITIZE)$(findstring clang,$(shell $(CC) --version)),,-flto=auto -ffat-lto-objects)
CORE_LIBS := -lxxhash -lunistring -lnettle
PROGRAM_LIBS = $(shell pkg-config --libs $(LIBRARIES)) $(CORE_LIBS)

# Put before a command, shows what it makes in its place. V=1 shows the command.
briefly = $(if $(V)$(findstring s,$(OPTION_LETTERS)),,@echo "  $(1) $@";)
OPTION_LETTERS = $(firstword -$(MAKEFLAGS))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
# Links $@ from its prerequisites and the libraries given.
link = $(call briefly,LD) $(CC) $(ALL_CFLAGS) -fno-lto $(ALL_LDFLAGS) -o $@ \
	$(filter %.o %.a,$^) $(1)

ASSETS := openapi.yaml $(wildcard $(addprefix api/dashboard/*.,html css js svg))
CORE_OBJECTS := $(call objects,$(wildcard service/*/*.c))
API_OBJECTS := $(call objects,$(wildcard api/*/*.c)) $(BUILD)/assets.o

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all run install uninstall deb test lint format packages packages-present clean

all: $(BUILD)/lapse

$(BUILD)/lapse: $(BUILD)/service/main.o $(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(PROGRAM_LIBS) $(LTO))

$(BUILD)/core.a: $(CORE_OBJECTS)
$(BUILD)/api.a: $(API_OBJECTS)
$(BUILD)/%.a:
	$(call briefly,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(call briefly,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LTO) -MMD -MP -c -o $@ $<

$(BUILD)/assets.o: api/routes/embed.sh $(ASSETS)
	@mkdir -p $(@D)
	$(call briefly,CC) sh $^ | $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -x c -c -o $@ -

run: $(BUILD)/lapse
	$< $(ARGS)

INSTALLED_PROGRAM = $(DESTDIR)$(PREFIX)/bin/lapse
INSTALLED_MANUAL = $(DESTDIR)$(PREFIX)/share/man/man1/lapse.1
INSTALLED_UNIT = $(DESTDIR)$(PREFIX)/lib/systemd/system/lapse.service

install: $(BUILD)/lapse
	install -D -m 755 $< '$(INSTALLED_PROGRAM)'
	.packaging/manual.sh $< | install -D -m 644 /dev/stdin '$(INSTALLED_MANUAL)'
	sed 's|=/usr/bin/|=$(PREFIX)/bin/|' docs/deploy/lapse.service | \
		install -D -m 644 /dev/stdin '$(INSTALLED_UNIT)'

uninstall:
	rm -f '$(INSTALLED_PROGRAM)' '$(INSTALLED_MANUAL)' '$(INSTALLED_UNIT)'

deb: $(BUILD)/lapse
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/files
	.packaging/deb.sh $(BUILD)/deb $(VERSION)

# Each suite's rules.mk adds its programs and scripts to TESTS. They all print TAP.
TESTS :=
include $(wildcard tests/*/rules.mk)
# These are long, and have no threads for TSan to watch.
ONE_THREAD := %/model/test_cache %/test_pages %/test_policies %/test_damage
TESTS := $(filter-out $(if $(filter thread,$(SANITIZE)),$(ONE_THREAD)),$(TESTS))

test: $(BUILD)/lapse $(TESTS)
	@LAPSE_BINARY=$(abspath $(BUILD)/lapse) tests/run.sh $(TESTS)

sources = $(sort $(shell find service api tests docs .ci .packaging -name node_modules -prune -o \
	-name '$(1)' -print))
TIDY_CHECKS := $(addprefix lint-tidy/,$(call sources,*.c))
.PHONY: lint-format lint-shell lint-python $(TIDY_CHECKS)

lint: lint-format lint-shell lint-python $(TIDY_CHECKS)

lint-format:
	@clang-format --dry-run -Werror $(call sources,*.[ch])

lint-shell:
	@shellcheck --external-sources .ci/run $(call sources,*.sh)

lint-python:
	@flake8 --max-line-length 100 --extend-exclude node_modules tests docs
	@mypy --cache-dir $(BUILD)/mypy --no-error-summary $(call sources,*.py)

$(TIDY_CHECKS): lint-tidy/%:
	@clang-tidy --quiet $* -- $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -fno-caret-diagnostics

format:
	@clang-format -i $(call sources,*.[ch])

clean:
	rm -rf $(BUILD)

# Make brings its makefiles up to date before it starts on any goal, so this comes first even under
# -j. That is still after they are read: call pkg-config from `=` variables, never from `:=`.
ifeq ($(filter clean uninstall,$(MAKECMDGOALS))$(findstring n,$(OPTION_LETTERS)),)
Makefile: | packages-present
endif

GOAL_PACKAGES = $(strip $(foreach goal,$(MAKECMDGOALS) $(FOR),$(PACKAGES_$(goal))))
PACKAGES = $(sort $(BUILD_PACKAGES) $(GOAL_PACKAGES))
packages-present:
	@CC='$(CC)' CPPFLAGS='$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null) $(CPPFLAGS)' \
		.packaging/packages.sh $(if $(GOAL_PACKAGES),install,check) $(PACKAGES)

-include $(wildcard $(addsuffix /*.d,$(addprefix $(BUILD)/,service service/* api/* tests/*)))

# `make packages` installs what the build needs; FOR='test lint' adds what those goals do.
PACKAGES_packages := $(BUILD_PACKAGES)
packages:
	@:
