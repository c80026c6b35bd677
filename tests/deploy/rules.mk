TESTS += tests/deploy/haproxy.sh
PACKAGES_test += haproxy

# These two build a minimal system from this machine's apt mirror, which takes root.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
PACKAGES_test-image := debootstrap buildah curl jq iproute2:ip
PACKAGES_test-package := debootstrap systemd-container:systemd-nspawn lintian git

.PHONY: test-image test-package
test-image test-package: test-%:
	$(AS_ROOT) tests/deploy/$*.sh
