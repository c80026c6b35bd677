# Each test_*.c is a program about --data-dir. version1/ is a directory that the first release
# wrote, which every later one must open: never regenerate it.
JOURNAL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/journal/test_*.c))
TESTS += $(JOURNAL_TESTS)

$(JOURNAL_TESTS): %: %.o $(BUILD)/tests/journal/store.o $(BUILD)/support.a $(BUILD)/core.a
	$(call link,$(SUPPORT_LIBS) $(CORE_LIBS))

# The real program, but for a disk that fails when told to.
DISK_CALLS := posix_fallocate pwritev fdatasync fsync ftruncate renameat unlinkat
$(BUILD)/lapse-bad-disk: $(BUILD)/service/main.o $(BUILD)/tests/journal/bad_disk.o \
		$(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(DISK_CALLS:%=-Xlinker --wrap=%) $(PROGRAM_LIBS))
$(BUILD)/tests/journal/test_faults: | $(BUILD)/lapse-bad-disk

PACKAGES_test-journal = $(PACKAGES_test)
PACKAGES_soak-journal = $(PACKAGES_test)
.PHONY: test-journal soak soak-journal
test-journal: $(BUILD)/lapse $(JOURNAL_TESTS)
	LAPSE_BINARY=$(abspath $<) tests/run.sh $(JOURNAL_TESTS)

# `make soak-journal SEED=7` repeats another series of kills.
soak: soak-journal
soak-journal: $(BUILD)/lapse $(BUILD)/tests/journal/test_kills
	LAPSE_BINARY=$(abspath $<) flock $(BUILD)/soak.lock $(word 2,$^) 200 $(SEED)
