# What the example Makefiles share: finding the runs under DATA. Set OUT before including it.
# They keep to what GNU Make 3.81 has, which is what macOS ships.

ifndef DATA
$(error name the folder of runs: make DATA=/my/hcp)
endif

EXAMPLES := $(dir $(lastword $(MAKEFILE_LIST)))
export PATH := $(abspath $(EXAMPLES)../.venv/bin):$(PATH)
# $(shell) does not see that PATH.
INFO := PATH="$(PATH)" ha-info
# With its default shell, macOS's make looks for a plain command on the PATH that it started with.
SHELL := sh
.DEFAULT_GOAL := all
.PHONY: all ALWAYS
.DELETE_ON_ERROR:
.SUFFIXES:

# ---- The runs

# Make cannot handle spaces in paths, so the data are reached through a link.
IN := $(OUT)/link-to-data
$(shell mkdir -p $(OUT) && from=$$(cd "$(DATA)" && pwd) && \
	{ [ "$$(readlink $(IN))" = "$$from" ] || ln -sfn "$$from" $(IN); } || rm -f $(IN))

# RUNS is a pattern under DATA. By default it is the first of these that matches anything.
HCP := */MNINonLinear/Results/rfMRI_REST?*_[LRAP][LRAP]/*
LAYOUTS := $(HCP)_MSMAll_hp*_tclean.dtseries.nii $(HCP)_MSMAll_hp*_clean.dtseries.nii \
	$(HCP)_clean.dtseries.nii $(HCP).dtseries.nii \
	sub-*/func/*.dtseries.nii sub-*/ses-*/func/*.dtseries.nii *.dtseries.nii $(MORE_LAYOUTS)
RUNS ?= $(firstword $(foreach layout,$(LAYOUTS),$(if $(wildcard $(IN)/$(layout)),$(layout))))
FOUND := $(if $(DENOISED),$(OUT)/denoised/*.dtseries.nii,$(if $(RUNS),$(IN)/$(RUNS)))

# fMRIPrep's folder is known by its tables of confounds. Its runs are not denoised.
CONFOUNDS := $(wildcard $(IN)/sub-*/func/*_desc-confounds_*.tsv $(IN)/sub-*/ses-*/func/*_desc-confounds_*.tsv)
NEEDS_DENOISING := $(if $(DENOISED)$(filter no,$(CLEAN)),,$(firstword $(CONFOUNDS)))

ifeq ($(wildcard $(FOUND))$(NEEDS_DENOISING),)
$(error no runs found in $(DATA); name them with RUNS='*.dtseries.nii')
endif

# If RUNS is our guess, a run that it misses is from another of HCP's releases or pipelines.
ifeq ($(origin RUNS),file)
MISSED := $(filter-out $(dir $(wildcard $(FOUND))),$(dir $(wildcard $(IN)/$(HCP).dtseries.nii)))
ifneq ($(and $(findstring MNINonLinear,$(RUNS)),$(MISSED)),)
$(error $(firstword $(MISSED)) has no file like $(notdir $(RUNS)), as other runs do, so the tree mixes \
	HCP's releases or pipelines. Choose one with RUNS='$(RUNS)')
endif
endif

# MIX_RELEASES=yes accepts RUNS from several of HCP's releases or pipelines.
MIX := $(if $(MIX_RELEASES),--mix-releases)

# SUBJECT and EXCLUDE take IDs, or @FILE with an absolute path.
CHOICE := --subject $(SUBJECT) --exclude $(EXCLUDE)
CHECK := PATH="$(PATH)" python $(EXAMPLES)check_runs.py

# $(call check_runs,OPTIONS) lists the runs that can be used in LIST, says who is left out and why, and
# gives the training run. The shell expands the pattern, as a command line could not hold the runs.
LIST := $(OUT)/runs.txt
check_runs = $(or $(shell printf '%s\n' $(FOUND) | $(CHECK) $(CHOICE) $1 --list $(LIST) \
	--reasons $(OUT)/left-out.tsv),$(error the runs in $(DATA) cannot be used, as said above))
LIST_RUNS = cat $(LIST)
SCANS = $(shell $(LIST_RUNS))

# ---- Files that change only when the data do

# `COMMAND | $(SAVE_IF_CHANGED) FILE` leaves FILE and its date alone if it already has that text.
SAVE_IF_CHANGED = sh -c 'mkdir -p "$${0%/*}" && cat > "$$0.new" && \
	if cmp -s "$$0.new" "$$0"; then rm "$$0.new"; else mv "$$0.new" "$$0"; fi'

# Which folder DATA is. Another may hold older files of the same names.
$(OUT)/source.txt: ALWAYS
	+@(cd $(IN) && pwd -P) | $(SAVE_IF_CHANGED) $@

# ---- Questions about the data

# $(call runs_named,NAME,FILE) gives the runs that `--run NAME` selects, and lists them in FILE.
runs_named = $(shell $(LIST_RUNS) | $(INFO) -q --run '$1' 2>/dev/null | tail -n +2 | cut -f1 \
	| $(SAVE_IF_CHANGED) $2; cat $2)

# $(call batches_of,N) deals the scans into batches of up to N of one run, and gives their names,
# RUN.1, RUN.2 and so on. BATCH_TABLE has a line for each scan: its batch and its file.
BATCH_TABLE := $(OUT)/batches.tsv
batches_of = $(shell $(LIST_RUNS) | $(INFO) -q | awk -F '\t' 'NR > 1 { \
	gsub(/[^A-Za-z0-9-]/, "_", $$3); n = seen[$$3]++; print $$3 "." (1 + int(n / $1)) "\t" $$1 }' \
	| $(SAVE_IF_CHANGED) $(BATCH_TABLE); cut -f1 $(BATCH_TABLE) | sort -u)

# $(call batches_with,FILE) gives the batches that hold a scan which FILE lists.
batches_with = $(sort $(shell awk 'FILENAME == ARGV[1] { listed[$$1] } $$2 in listed { print $$1 }' $1 $(BATCH_TABLE)))

# Those MEASURES that a table of BEHAVIOR names.
MEASURES_IN_TABLES = $(shell for name in $(MEASURES); do grep -aqw $$name $(BEHAVIOR) /dev/null && echo $$name; done)

# Not empty if the runs have the 31,870 subcortical voxels of HCP's standard space.
HAS_SUBCORTEX = $(shell $(INFO) $(firstword $(SCANS)) | grep '31,870 voxels')

# ---- Each atlas has a folder, named as `-o {atlas}` names it: without its own folder and ending

folders_of = $(addprefix $(OUT)/,$(shell printf '%s\n' $(notdir $1) \
	| sed -E 's/(\.(d?label|dscalar|dtseries|func|shape))?\.[[:alnum:]]+(\.gz)?$$//'))
atlas_in = $(firstword $(foreach each,$(ATLASES),$(if $(filter $(abspath $1),$(abspath $(call folders_of,$(each)))),$(each))))

# ---- Under -jN, $(SHARE) gives a command its share of the cores

CORES := $(or $(OMP_NUM_THREADS),$(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN))
# A bare -j, which is all that GNU Make 3.81 tells, is taken for a job on each core.
SLOTS = $(if $(filter -j,$(MAKEFLAGS)),$(CORES),$(or $(patsubst -j%,%,$(filter -j%,$(MAKEFLAGS))),1))
SHARE = --threads $(shell echo $$(($(CORES) > $(SLOTS) ? $(CORES) / $(SLOTS) : 1)))
