# make fuzz runs each fuzz_*.c under libFuzzer, ASan and UBSan, for FUZZ_SECONDS in all.
# FUZZ='query batch' picks some. The corpus, and any input that failed, stay in $(BUILD)/fuzz.
FUZZ_SECONDS ?= 40
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
PACKAGES_fuzz := clang libclang-rt-dev

.PHONY: fuzz
fuzz:
	@$(MAKE) --no-print-directory CC=clang BUILD=$(BUILD)/fuzz CFLAGS='-O1 -g' PACKAGES= \
		SANITIZE=fuzzer-no-link,address,undefined $(FUZZ:%=$(BUILD)/fuzz/fuzz_%)
	@tests/fuzz/run.sh $(FUZZ_SECONDS) $(BUILD)/fuzz $(FUZZ)

$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(BUILD)/tests/fuzz/harness.o $(BUILD)/api.a \
		$(BUILD)/core.a
	$(call link,-fsanitize=fuzzer $(FUZZ_LDFLAGS) $(PROGRAM_LIBS) -lm)

$(BUILD)/fuzz_options: FUZZ_LDFLAGS := -Wl,--wrap=getaddrinfo,--wrap=fopen
