# make test-clients   runs clients that others wrote against the real binary, and lints the
#                     dashboard and openapi.yaml. CLIENT_TESTS=tests/clients/x.test.js picks some.

PACKAGES_test-clients := nodejs:node npm chromium ccache prometheus curl haproxy openssl \
	default-jdk-headless:javac python3-requests vpx-tools:vpxenc
CLIENT_TESTS := $(wildcard tests/clients/*.test.js)
CLIENT_MODULES := tests/clients/node_modules/.package-lock.json

.PHONY: test-clients
test-clients: $(BUILD)/lapse $(BUILD)/lapse-failing $(CLIENT_MODULES)
	LAPSE_BINARY=$(abspath $(BUILD)/lapse) NODE_OPTIONS=--test-reporter=tap \
		tests/run.sh $(CLIENT_TESTS)

$(CLIENT_MODULES): tests/clients/package-lock.json
	cd tests/clients && npm ci --loglevel=error
