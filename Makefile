# Short names for what meson does. BUILD and MESON_FLAGS choose another kind of build.
# ARCH=arm64 on x86-64 cross-compiles, with Debian's toolchain and libraries.
NATIVE := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
ARCH = $(NATIVE)
CROSS = $(filter-out $(NATIVE),$(ARCH))
BUILD ?= build$(CROSS:%=-%)
ADAPTERS ?= /var/tmp/deltabox-adapters
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
# `all` adds the long tests and every combination of cases, and gives random tests their full size.
SUITE ?= quick

FROM_BUILD = PATH="$(abspath $(BUILD)):$$PATH" \
	PYTHONPATH=$(CURDIR)/python DELTABOX_LIBRARY=$(abspath $(BUILD))/libdeltabox.so

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD)

$(BUILD)/build.ninja: | $(CROSS:%=sysroot-%)
	@scripts/install-deps build
	meson setup $(BUILD) --libdir=lib $(CROSS:%=--cross-file=build-sysroot/%.ini) $(MESON_FLAGS)

sysroot-%:
	@scripts/make-sysroot $*

# Only shows that the source compiles and links for arm64, at the least cost.
cross:
	@$(MAKE) ARCH=arm64 BUILD=build-cross MESON_FLAGS='--werror -Doptimization=0 -Ddebug=false'

demo: all
	@scripts/install-deps demo
	@$(FROM_BUILD) $(PYTHON) examples/demo.py

test: all
	@scripts/install-deps test
	@tests/install-clients build-clients
	@DELTABOX_TEST_SUITE=$(SUITE) PYTHON=$(PYTHON) tests/run $(BUILD) $(PYTEST_FLAGS)

bench: all
	@scripts/install-deps bench
	@$(FROM_BUILD) $(PYTHON) bench/main.py --build $(BUILD) $(BENCH_FLAGS)

soak: all
	@$(FROM_BUILD) $(PYTHON) bench/soak.py --build $(BUILD) $(SOAK_FLAGS)

episodes: all
	@$(FROM_BUILD) $(PYTHON) bench/episodes.py --build $(BUILD) $(EPISODES_FLAGS)

test-qemu: all
	@ARCH=$(ARCH) tests/in-qemu $(BUILD) $(PYTEST_FLAGS)

fuzz:
	@tests/fuzz/run 60

lint: all
	@scripts/lint $(BUILD)

install: all
	meson configure $(BUILD) --prefix=$(PREFIX)
	@rm -f $(BUILD)/meson-logs/install-log.txt # an install by sudo leaves it to root
	DESTDIR=$(DESTDIR) meson install -C $(BUILD)

wheel: all
	@scripts/install-deps wheel
	@scripts/make-wheel $(BUILD)

deb: all
	@scripts/make-deb $(BUILD)

# The frameworks take more than a gigabyte, and Harbor needs PYTHON to be 3.12 or newer.
test-adapters: all
	@scripts/install-deps test
	$(PYTHON) -m venv $(ADAPTERS)
	$(ADAPTERS)/bin/python -m pip install -q pytest hypothesis harbor inspect-ai langgraph mini-swe-agent ray swe-rex
	@PYTHON=$(ADAPTERS)/bin/python tests/run $(BUILD) -W ignore tests/adapters/test_*.py $(PYTEST_FLAGS)

clean:
	rm -rf $(BUILD)

.PHONY: all cross demo test test-qemu test-adapters wheel deb bench soak episodes fuzz lint install clean
