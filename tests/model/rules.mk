# Each test_*.c compares the core with a naive model, over seeded random operations.
MODEL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/model/test_*.c))
TESTS += $(MODEL_TESTS)

$(MODEL_TESTS): %: %.o $(BUILD)/fixture.a $(BUILD)/core.a
	$(call link,$(UNIT_LIBS))
