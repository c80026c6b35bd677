# make bench                       every section; the report goes to $(BUILD)/bench/report.md
# make bench ONLY=small,large      some of them; an unknown name lists them all
# make bench TRACE='a.txt.xz ...'  also replays access traces
# make bench QUICK=1               tiny runs that check the harness, and whose figures mean nothing

.PHONY: bench
# The peers are left out because their packages start system services. The driver names them.
PACKAGES_bench := python3 openssl util-linux:taskset
BENCH := $(BUILD)/tests/bench

$(BENCH)/load: $(call objects,$(addprefix tests/bench/,load.c keys.c reply.c streams.c \
	wire.c)) $(BUILD)/core.a
$(BENCH)/core: $(call objects,tests/bench/core.c tests/bench/keys.c) $(BUILD)/core.a
$(BENCH)/empty: $(call objects,tests/bench/empty.c)
$(BENCH)/load $(BENCH)/core $(BENCH)/empty:
	$(call link,$(PROGRAM_LIBS) -lm $(LTO))

bench: $(BUILD)/lapse $(BUILD)/lapse-bad-disk $(BENCH)/load $(BENCH)/core $(BENCH)/empty
	@PYTHONPATH=tests/bench python3 -B -m driver --build $(BUILD) $(if $(ONLY),--only $(ONLY)) \
		$(if $(QUICK),--quick) $(TRACE)
