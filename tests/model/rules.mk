# Compares the core with a naive model, over seeded random operations.
MODEL_TEST := $(BUILD)/tests/model/test_cache
TESTS += $(MODEL_TEST)

$(MODEL_TEST): $(call objects,$(wildcard tests/model/*.c)) $(BUILD)/fixture.a $(BUILD)/core.a
	$(call link,$(UNIT_LIBS))
