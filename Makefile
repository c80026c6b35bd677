# `make` builds build/lapse. BUILD=build/asan SANITIZE=address,undefined builds a checked copy.

VERSION := 0.1.0
BUILD ?= build
SANITIZE ?=

CFLAGS ?= -O2 -g
LIBRARIES := libmicrohttpd libcjson gnutls nettle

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
CORE_LIBS := -lxxhash -lunistring
PROGRAM_LIBS = $(shell pkg-config --libs $(LIBRARIES)) $(CORE_LIBS)

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
# Links $@ from its prerequisites and the libraries given.
link = $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1)

ASSETS := openapi.yaml $(wildcard $(addprefix api/dashboard/*.,html css js svg))
CORE_OBJECTS := $(call objects,$(wildcard service/*/*.c))
API_OBJECTS := $(call objects,$(wildcard api/*/*.c)) $(BUILD)/assets.o

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all test clean

all: $(BUILD)/lapse

$(BUILD)/lapse: $(BUILD)/service/main.o $(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(PROGRAM_LIBS))

$(BUILD)/core.a: $(CORE_OBJECTS)
$(BUILD)/api.a: $(API_OBJECTS)
$(BUILD)/%.a:
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/assets.o: api/routes/embed.sh $(ASSETS)
	@mkdir -p $(@D)
	sh $^ | $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -x c -c -o $@ -

# Each suite's rules.mk adds its programs and scripts to TESTS. They all print TAP.
TESTS :=
include $(wildcard tests/*/rules.mk)

test: $(BUILD)/lapse $(TESTS)
	LAPSE_BINARY=$(abspath $(BUILD)/lapse) tests/run.sh $(TESTS)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(addsuffix /*.d,$(addprefix $(BUILD)/,service service/* api/* tests/*)))
