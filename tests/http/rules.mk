# Each test_*.c is a program that drives the real binary from outside.
HTTP_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/http/test_*.c))

# Under a name that ends in .http2, a program speaks that. These few are about one protocol only.
ONE_PROTOCOL := %/test_protocol %/test_framing %/test_http2 %/test_examples
HTTP2_TESTS := $(addsuffix .http2,$(filter-out $(ONE_PROTOCOL),$(HTTP_TESTS)))
TESTS += $(sort $(HTTP_TESTS) $(HTTP2_TESTS))

$(BUILD)/%.http2: $(BUILD)/%
	@ln -sf $(<F) $@

$(HTTP_TESTS): %: %.o $(BUILD)/support.a
	$(call link,$(SUPPORT_LIBS))

.PHONY: test-http
test-http: $(BUILD)/lapse $(HTTP_TESTS) $(HTTP2_TESTS)
	LAPSE_BINARY=$(abspath $(BUILD)/lapse) tests/run.sh $(sort $(HTTP_TESTS) $(HTTP2_TESTS))

$(BUILD)/tests/http/test_tls: SUPPORT_LIBS += $(shell pkg-config --libs gnutls)

$(BUILD)/tests/http/test_access: | $(BUILD)/tests/http/print_routes
$(BUILD)/tests/http/test_parking: | $(BUILD)/tests/http/stub
$(BUILD)/tests/http/print_routes $(BUILD)/tests/http/stub: %: %.o $(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(PROGRAM_LIBS))

# The real program, but for a clock that a test sets.
$(BUILD)/lapse-set-clock: $(BUILD)/service/main.o $(BUILD)/tests/http/set_clock.o $(BUILD)/api.a \
		$(BUILD)/core.a
	$(call link,-Xlinker --wrap=clock_gettime $(PROGRAM_LIBS))
$(BUILD)/tests/http/test_limiter_clock: | $(BUILD)/lapse-set-clock
