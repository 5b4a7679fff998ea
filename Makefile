PYTHON ?= python$(shell cat .python-version)
# JetPack 6's version. PYENV_VERSION overrides .python-version for pyenv's shims, and means nothing elsewhere.
DEVICE_PYTHON ?= PYENV_VERSION=3.10 python3.10
# The real data. Tests that need them skip when the directory is absent, except in CI.
export HANDLENS_DATA ?= ../shared/data
# One worker more than two cores, because tests also wait for windows, subprocesses and the disk.
PYTEST_OPTIONS = --numprocesses 3 --dist loadfile --no-loadscope-reorder
QUICK_TESTS = tests/app tests/handlens tests/mapping tests/runtimes tests/structure
DEVICE_TESTS = tests/exporting tests/handlens tests/mapping tests/notebook tests/runtimes

.PHONY: demo test test-quick test-device system-packages lint lock bench arm64 raman grain microfacies specimen specimen-large count mineral section subject

demo: .venv-demo/installed
	.venv-demo/bin/handlens rock examples/granite.csv

test: system-packages .venv/installed
	.venv/bin/python -m handlens_compress.converter
	OMP_NUM_THREADS=1 .venv/bin/pytest $(PYTEST_OPTIONS)

test-quick: system-packages .venv/installed
	OMP_NUM_THREADS=1 .venv/bin/pytest $(PYTEST_OPTIONS) -p quick_subset $(QUICK_TESTS)

test-device: system-packages .venv-device/installed
	OMP_NUM_THREADS=1 .venv-device/bin/pytest $(PYTEST_OPTIONS) $(DEVICE_TESTS)

system-packages:
	@requirements/install-system-packages.sh

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/mypy mobile_app/main.py
	.venv/bin/lint-imports

# Pins the latest release of each library. Needs uv.
LOCK = uv pip compile --quiet --upgrade --universal --no-header --no-annotate --constraint requirements/constraints.in
lock:
	$(LOCK) --python-version 3.14 pyproject.toml --extra dev -o requirements/development.txt
	$(LOCK) --python-version 3.14 requirements/converter.in -o compress/handlens_compress/converter/requirements.txt
	$(LOCK) --no-universal --python-version 3.10 pyproject.toml --extra camera --extra onnx --extra test \
		-o requirements/device.txt
	$(LOCK) --no-universal --python-version 3.14 --constraint requirements/development.txt requirements/tensorrt.in \
		-o requirements/tensorrt.txt
	$(LOCK) --no-universal --python-version 3.12 requirements/android.in -o requirements/android.txt

bench: .venv/installed
	.venv/bin/bench run --target cpu --table2 --report benchmarks/results/cpu --overwrite \
		$(foreach set,raman raman/other-instruments grains microfacies specimens,--data "$(HANDLENS_DATA)/$(set)")

arm64: .venv/installed
	tests/arm64/python.sh tests/arm64/answers.py "$(HANDLENS_DATA)" >.venv/arm64.json
	.venv/bin/python tests/arm64/answers.py "$(HANDLENS_DATA)" .venv/arm64.json

include train/shipped/packs.mk
include mobile_app/android.mk
include runtimes/tensorrt.mk
include runtimes/jetpack.mk

# $(call create_venv,INTERPRETER,VERSION)
define create_venv
	@$(1) -c 'import ensurepip' 2>/dev/null || { echo "Python $(2), with its venv module, is not on PATH." \
		"Install it with 'uv python install $(2)', 'pyenv install $(2)' or your system's python$(2)-venv package." >&2; exit 1; }
	$(1) -m venv --clear $(@D)
endef

.venv/pyvenv.cfg .venv-demo/pyvenv.cfg .venv-apk/pyvenv.cfg: .python-version
	$(call create_venv,$(PYTHON),$(shell cat $<))

.venv-device/pyvenv.cfg:
	$(call create_venv,$(DEVICE_PYTHON),3.10)

.venv/installed: EXTRAS = [dev]
.venv/installed: BUILD_SOURCES = benchmarks compress train
.venv-device/installed: EXTRAS = [camera,onnx,test]
.venv/installed .venv-demo/installed: requirements/development.txt
.venv-device/installed: requirements/device.txt
.venv/installed .venv-demo/installed .venv-device/installed: %/installed: %/pyvenv.cfg pyproject.toml
	$*/bin/python -m pip install --quiet --constraint $(filter requirements/%,$^) --editable ".$(EXTRAS)"
	$*/bin/python -m compileall -q cli handlens mobile_app runtimes $(BUILD_SOURCES)
	touch $@
