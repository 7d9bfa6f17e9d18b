PYTHON ?= python$(shell cat .python-version)
# BrainIAK has no build for a later one.
PEER_PYTHON ?= python3.12
VENV := .venv
PEERS := benchmarks/work
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: install test slow quick lint demo bench calibrate man clean
.DELETE_ON_ERROR:

install: $(VENV)/installed

$(VENV)/installed: setup.py constraints.txt $(wildcard bin/* man/*.[15])
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[test]'
	for n in 1 5; do mkdir -p $(VENV)/share/man/man$$n && cp man/*.$$n $(VENV)/share/man/man$$n; done
	$(VENV)/bin/python -m compileall -q hatools
	touch $@

test: lint
	$(VENV)/bin/python -m compileall -q hatools
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses=2 -m "not slow"

# What tests/slow.txt lists. Run these too before a release.
slow: install
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses=2 -m slow

# Every command once, and the main checks against references.
quick: install
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses=2 @tests/quick.txt

lint: install
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Residuals keep the fine scale apart from the coarse, as the traits are.
demo: demo/data/behavior.csv
	$(MAKE) -C examples -j2 DATA=../demo/data OUT=../demo/results BATCH=100 \
		ATLASES=../demo/frontal.dlabel.nii FINE_OPTIONS=--residual
	@echo "BMI and Gender follow coarse connectivity, PMAT24_A_CR fine connectivity,"
	@echo "Age_in_Yrs topography, and DSM_Depr_Raw nothing: see docs/simulation.md."

demo/frontal.dlabel.nii: examples/demo_atlas.py | install
	mkdir -p $(@D) && $(VENV)/bin/python $< $@

# Four runs of 8 minutes for 100 subjects: 1.6 GB. So few subjects show only strong effects.
demo/data/behavior.csv: demo/frontal.dlabel.nii
	$(VENV)/bin/ha-simulate --like $< --subjects 100 --frames 240 --tr 2 --families 0 --effect 0.9 \
		-o demo/data/

# JOBS chooses some of the benchmarks; benchmarks/compare.py lists them.
bench: install $(PEERS)/peers/installed $(PEERS)/optional-peers
	$(VENV)/bin/python benchmarks/compare.py $(JOBS)

$(PEERS)/peers/installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# Workbench and Python 2 come from conda-forge. Without them, their jobs are skipped.
$(PEERS)/optional-peers:
	-sh benchmarks/peers/install_optional.sh $(@D) && touch $@

# HATOOLS_TEST_DATA names the real data. TOPICS chooses some files of benchmarks/calibration.
calibrate: install
	$(VENV)/bin/python benchmarks/calibration/run.py $(TOPICS)

man: install
	$(VENV)/bin/python man/generate.py

clean:
	rm -rf demo $(PEERS) build dist
