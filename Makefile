# Short names for what meson does. BUILD and MESON_FLAGS choose another kind of build.
BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3

FROM_BUILD = PATH="$(abspath $(BUILD)):$$PATH" \
	PYTHONPATH=$(CURDIR)/python DELTABOX_LIBRARY=$(abspath $(BUILD))/libdeltabox.so

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD)

$(BUILD)/build.ninja:
	@scripts/install-deps build
	meson setup $(BUILD) --libdir=lib $(MESON_FLAGS)

demo: all
	@scripts/install-deps demo
	@$(FROM_BUILD) $(PYTHON) examples/demo.py

test: all
	@scripts/install-deps test
	@tests/install-clients build-clients
	@PYTHON=$(PYTHON) tests/run $(BUILD) $(PYTEST_FLAGS)

bench: all
	@scripts/install-deps bench
	@$(FROM_BUILD) $(PYTHON) bench/main.py --build $(BUILD) $(BENCH_FLAGS)

fuzz:
	@tests/fuzz/run 60

lint: $(BUILD)/build.ninja
	@scripts/lint $(BUILD)

install: all
	meson configure $(BUILD) --prefix=$(PREFIX)
	DESTDIR=$(DESTDIR) meson install -C $(BUILD)

clean:
	rm -rf $(BUILD)

.PHONY: all demo test bench fuzz lint install clean
