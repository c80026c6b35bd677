# Each test_*.c is a program that drives the real binary from outside.
HTTP_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/http/test_*.c))
TESTS += $(HTTP_TESTS)

$(HTTP_TESTS): %: %.o $(BUILD)/support.a
	$(call link,$(SUPPORT_LIBS))

.PHONY: test-http
test-http: $(BUILD)/lapse $(HTTP_TESTS)
	LAPSE_BINARY=$(abspath $(BUILD)/lapse) tests/run.sh $(HTTP_TESTS)

$(BUILD)/tests/http/test_tls: SUPPORT_LIBS += $(shell pkg-config --libs gnutls)

$(BUILD)/tests/http/test_access: | $(BUILD)/tests/http/print_routes
$(BUILD)/tests/http/test_parking: | $(BUILD)/tests/http/stub
$(BUILD)/tests/http/print_routes $(BUILD)/tests/http/stub: %: %.o $(BUILD)/api.a $(BUILD)/core.a
	$(call link,$(PROGRAM_LIBS))
