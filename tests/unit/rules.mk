# Each test_*.c tests the core from inside, with no HTTP or JSON library linked.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
TESTS += $(UNIT_TESTS)
UNIT_LIBS = $(shell pkg-config --libs cmocka) $(CORE_LIBS)

$(BUILD)/fixture.a: $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)) \
	tests/support/failure.c tests/support/scratch.c tests/support/wait.c)

$(UNIT_TESTS): %: %.o $(BUILD)/fixture.a $(BUILD)/core.a
	$(call link,$(UNIT_LIBS))

.PHONY: test-unit
test-unit: $(UNIT_TESTS)
	tests/run.sh $^
