# Each test_*.c is a program that makes something fail on purpose.
FAULT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fault/test_*.c))
TESTS += $(FAULT_TESTS)

# Tests of the core use the unit tests' fixture; those of the real binary use the harness.
$(FAULT_TESTS): %: %.o $(BUILD)/fixture.a $(BUILD)/support.a $(BUILD)/core.a
	$(call link,$(SUPPORT_LIBS) $(CORE_LIBS) $(WRAP_EXTENTS))

# It runs before a sanitizer has started, so it cannot be instrumented.
ALLOCATOR := $(BUILD)/tests/fault/allocator.o
$(ALLOCATOR): ALL_CFLAGS += -fno-builtin $(if $(SANITIZE),-fno-sanitize=all -DSANITIZED)
$(BUILD)/tests/fault/test_core_memory: $(ALLOCATOR)
WRAP_EXTENTS = $(if $(filter $(ALLOCATOR),$^),-Xlinker --wrap=extent_get)

# The real program, but for its allocator.
$(BUILD)/lapse-failing: $(BUILD)/service/main.o $(ALLOCATOR) $(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(PROGRAM_LIBS) $(WRAP_EXTENTS))
TESTS += $(BUILD)/tests/fault/test_server_memory.http2
$(BUILD)/tests/fault/test_server_memory: | $(BUILD)/lapse-failing
