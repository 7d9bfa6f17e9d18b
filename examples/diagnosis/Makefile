# The three analyses of Sawalha et al. (2021), on simulated children who view faces.
#
#     make -C examples/diagnosis
#     make -C examples/diagnosis OUT=results/null SIMULATE=--shuffle      diagnoses that mean nothing
#     make -C examples/diagnosis DATA=/my/study                           your own data
#
# Only the first step chooses a region by diagnosis. Handing that region to the third would build in
# the difference that it tests for.

OUT ?= results
DATA ?= $(OUT)/simulated
SIMULATE ?=
RUNS ?= $(DATA)/*.dtseries.nii
EVENTS ?= $(DATA)/{run}_events.tsv
BEHAVIOR ?= $(DATA)/participants.tsv
TARGET ?= diagnosis
SUBGROUPS ?= scanner age
ATLAS ?= glasser
TRAIN ?= run-1
PERMUTATIONS ?= 100

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
export PATH := $(abspath $(HERE)../../.venv/bin):$(PATH)
# With its default shell, macOS's make looks for a plain command on the PATH that it started with.
SHELL := sh
.DELETE_ON_ERROR:
# One path a line, as a command line could not hold a large cohort's.
LIST_RUNS = printf '%s\n' $(RUNS)
GROUPS := --behavior $(BEHAVIOR) --target $(TARGET) --permutations $(PERMUTATIONS)

all: $(OUT)/diagnosis.tsv $(OUT)/faces.tsv $(OUT)/rsa.tsv
	@for table in $^; do echo "$$table"; sed -n '1p; $$p' $$table; done
.PHONY: all

$(OUT)/simulated/participants.tsv:
	python $(HERE)simulate.py $(@D) $(SIMULATE)

$(OUT):
	mkdir -p $@

# 1. Which children are anxious, and from which region?
$(OUT)/diagnosis.tsv: $(BEHAVIOR) | $(OUT)
	$(LIST_RUNS) | ha-decode $(GROUPS) --atlas $(ATLAS) $(SUBGROUPS:%=--subgroup %) --regions $(OUT)/regions.tsv -o $@

# 2. Which face is a child seeing? One template serves both groups.
$(OUT)/srm.h5: $(BEHAVIOR) | $(OUT)
	$(LIST_RUNS) | ha-fit --method srm --features response --train $(TRAIN) -o $@

$(OUT)/faces.tsv: $(OUT)/srm.h5
	$(LIST_RUNS) | ha-apply $< | ha-decode --events '$(EVENTS)' --confusion $(OUT)/confusion.tsv -o $@

# 3. Do the groups differ in which faces they find alike?
$(OUT)/rsa.tsv: $(BEHAVIOR) | $(OUT)
	$(LIST_RUNS) | ha-rsa --events '$(EVENTS)' --method group-bayesian $(GROUPS) --plot $(OUT)/rsa.png -o $@
