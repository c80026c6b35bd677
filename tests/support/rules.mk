# The black-box harness: link $(BUILD)/support.a and $(SUPPORT_LIBS), include support.h.
SUPPORT_LIBS = $(shell pkg-config --libs cmocka libcurl libcjson libnghttp2) -lunistring -lm

$(BUILD)/support.a: $(call objects,$(wildcard tests/support/*.c))
