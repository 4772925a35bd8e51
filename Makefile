PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
export PATH := $(abspath $(BIN)):$(PATH):/usr/sbin

.PHONY: demo test lint bench servers

demo: $(VENV)/.train
	$(BIN)/edge-train demo --out out/demo

test: lint servers
	$(BIN)/pytest -n 3 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA names a folder of real data; docs/reference/benchmarks.md says what it holds.
bench: $(VENV)/.dev servers
	$(BIN)/python -m compileall -q edge_agent training
	$(BIN)/python -m benchmarks.table $(if $(DATA),--data $(DATA))

servers:
	@missing=; \
	for need in mosquitto:mosquitto influxd:influxdb systemd-analyze:systemd git:git cc:gcc; do \
		command -v $${need%:*} >/dev/null || missing="$$missing $${need#*:}"; \
	done; \
	echo '#include <modbus/modbus.h>' | cc -E - >/dev/null 2>&1 || missing="$$missing libmodbus-dev libc6-dev"; \
	[ -z "$$missing" ] && exit 0; \
	command -v apt-get >/dev/null || { echo "Install these, then run make again:$$missing (InfluxDB 1.x)" >&2; exit 1; }; \
	$(AS_ROOT) apt-get update && $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $$missing

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("station-edge needs Python 3.11 or later; set PYTHON=")'
	@$(PYTHON) -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || \
		{ echo "LightGBM needs libgomp; on Debian, apt-get install libgomp1" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[train]'
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[train,plant,dev]'
	@touch $@ $(VENV)/.train
