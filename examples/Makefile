# Does hyperalignment change the reliability of connectomes, and prediction from them?
#
#     make -C examples DATA=/my/hcp -j2
#
# DATA is an HCP tree, a BIDS tree, or a folder of SUBJECT_RUN.dtseries.nii files. Each run has
# its own connectome file, so a changed input redoes only what it touches.

OUT ?= results
TRAIN ?= Rest1_LR
ATLAS ?= glasser
TARGETS ?= PMAT24_A_CR Gender
FIT_OPTIONS ?=
PREDICT_OPTIONS ?=

ifndef DATA
$(error name the folder of runs: make DATA=/my/hcp)
endif

export PATH := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../.venv/bin):$(PATH)
.DELETE_ON_ERROR:
.SUFFIXES:

# Make cannot handle spaces in paths, so the data are reached through a link.
IN := $(OUT)/data
$(shell mkdir -p $(OUT) && from=$$(cd "$(DATA)" && pwd) && ln -sfn "$$from" $(IN) || rm -f $(IN))

# RUNS is a pattern under DATA. By default it is the first of these that matches anything.
HCP := */MNINonLinear/Results/rfMRI_REST?*_[LRAP][LRAP]/*
LAYOUTS := $(HCP)_MSMAll_hp*_tclean.dtseries.nii $(HCP)_MSMAll_hp*_clean.dtseries.nii \
	$(HCP)_clean.dtseries.nii $(HCP).dtseries.nii \
	sub-*/func/*.dtseries.nii sub-*/ses-*/func/*.dtseries.nii *.dtseries.nii
RUNS ?= $(firstword $(foreach layout,$(LAYOUTS),$(if $(wildcard $(IN)/$(layout)),$(layout))))
SCANS := $(if $(RUNS),$(wildcard $(IN)/$(RUNS)))
ifeq ($(SCANS),)
$(error no runs found in $(DATA); name them with RUNS='*.dtseries.nii')
endif
BEHAVIOR ?= $(wildcard $(IN)/*.csv)

# $(call note,NAME,COMMAND) keeps a command's output in a file that changes only when it does.
note = $(OUT)/$1$(shell PATH="$(PATH)"; ($2) > $(OUT)/$1.new; \
	cmp -s $(OUT)/$1.new $(OUT)/$1 && rm $(OUT)/$1.new || mv $(OUT)/$1.new $(OUT)/$1)
LIST := $(call note,runs.txt,printf '%s\n' $(IN)/$(RUNS))
TRAINING := $(call note,training.txt,ha-info --run '$(TRAIN)' < $(LIST) | tail -n +2 | cut -f1)
FIT := $(call note,fit.txt,echo '$(DATA) $(FIT_OPTIONS)')
PARCELS := $(call note,atlas.txt,echo '$(DATA) $(ATLAS)')
PREDICT := $(call note,predict.txt,echo '$(BEHAVIOR) $(TARGETS) $(PREDICT_OPTIONS)')

# Under -jN the jobs share the cores.
CORES := $(or $(OMP_NUM_THREADS),$(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN))
SLOTS = $(if $(filter -j,$(MAKEFLAGS)),$(CORES),$(or $(patsubst -j%,%,$(filter -j%,$(MAKEFLAGS))),1))
SHARE = --threads $(shell echo $$(($(CORES) > $(SLOTS) ? $(CORES) / $(SLOTS) : 1)))

ARMS := unaligned aligned
STATISTICS := i2c2 fingerprint $(if $(BEHAVIOR),predict)
TABLES := $(foreach arm,$(ARMS),$(STATISTICS:%=$(OUT)/$(arm).%.tsv))
connectomes = $(SCANS:$(IN)/%.dtseries.nii=$(OUT)/$1/%.h5)

$(OUT)/summary.txt: $(TABLES)
	tail -n +1 $^ > $@
	@cat $@
	$(if $(BEHAVIOR),,@echo "No prediction: name the tables with BEHAVIOR=hcp.csv")

# The fit waits for the other jobs, and then takes every core.
$(OUT)/xfm.h5: $(shell cat $(TRAINING)) $(TRAINING) $(FIT) | $(call connectomes,unaligned)
	ha-fit --train '$(TRAIN)' $(FIT_OPTIONS) -o $@ < $(LIST)

$(OUT)/unaligned/%.h5: $(IN)/%.dtseries.nii $(PARCELS)
	@mkdir -p $(@D)
	ha-parcellate --zscore --atlas $(ATLAS) $(SHARE) $< | ha-connectome $(SHARE) -o $@

$(OUT)/aligned/%.h5: $(IN)/%.dtseries.nii $(OUT)/xfm.h5 $(PARCELS)
	@mkdir -p $(@D)
	ha-apply $(OUT)/xfm.h5 $(SHARE) $< | ha-parcellate --atlas $(ATLAS) $(SHARE) | ha-connectome $(SHARE) -o $@

# An arm's connectomes, one path a line.
$(foreach arm,$(ARMS),$(eval $(OUT)/$(arm).txt: $(call connectomes,$(arm))))
$(ARMS:%=$(OUT)/%.txt): $(OUT)/%.txt: $(LIST)
	sed 's|^$(IN)/|$(OUT)/$*/|; s|\.dtseries\.nii$$|.h5|' $(LIST) > $@

$(OUT)/%.i2c2.tsv: $(OUT)/%.txt
	ha-i2c2 $(SHARE) -o $@ < $<

$(OUT)/%.fingerprint.tsv: $(OUT)/%.txt
	ha-fingerprint $(SHARE) -o $@ < $<

$(OUT)/%.predict.tsv: $(OUT)/%.txt $(BEHAVIOR) $(PREDICT)
	ha-predict $(BEHAVIOR:%=--behavior %) $(TARGETS:%=--target %) $(PREDICT_OPTIONS) $(SHARE) -o $@ < $<
