# Long runs against the real binary, which print what they measure beside its target.
# `make soak` runs them all; another suite adds its own with `soak: soak-name`.
SOAK_SECONDS ?= 600
SOAKS := container connections mixed
SOAK_GOALS := $(addprefix soak-,$(SOAKS)) soak-sanitized
SOAK_PROGRAMS := $(addprefix $(BUILD)/tests/soak/,$(SOAKS))
$(foreach goal,soak $(SOAK_GOALS),$(eval PACKAGES_$(goal) += $$(PACKAGES_test)))

$(BUILD)/tests/soak/container: $(BUILD)/tests/soak/cgroup.o
$(BUILD)/tests/soak/mixed: $(BUILD)/tests/soak/mixed_clients.o
$(SOAK_PROGRAMS): %: %.o $(BUILD)/tests/soak/figure.o $(BUILD)/support.a
	$(call link,$(BUILD)/support.a $(SUPPORT_LIBS))

.PHONY: soak $(SOAK_GOALS)
soak: $(SOAK_GOALS)

# The lock keeps them from disturbing each other's figures under -j.
soak_run = LAPSE_BINARY=$(abspath $(1)) SOAK_SECONDS=$(SOAK_SECONDS) flock $(BUILD)/soak.lock

$(addprefix soak-,$(SOAKS)): soak-%: $(BUILD)/tests/soak/% $(BUILD)/lapse
	$(call soak_run,$(BUILD)/lapse) $<

soak-sanitized: $(BUILD)/tests/soak/mixed
	$(MAKE) BUILD=$(BUILD)/sanitized SANITIZE=address,undefined CFLAGS='-O1 -g' all
	$(call soak_run,$(BUILD)/sanitized/lapse) $< --ignore-memory

# With no arguments it is short, and one of the tests. SEED=7 picks another series of kills.
TIMER_SOAK := $(BUILD)/tests/soak/timers
TESTS += $(TIMER_SOAK)
PACKAGES_soak-timers = $(PACKAGES_test)

$(TIMER_SOAK): %: %.o %_clients.o $(BUILD)/tests/soak/figure.o $(BUILD)/support.a
	$(call link,$(SUPPORT_LIBS))

.PHONY: soak-timers
soak: soak-timers
soak-timers: $(TIMER_SOAK) $(BUILD)/lapse
	$(call soak_run,$(BUILD)/lapse) $< 100000 200 $(SEED)
