# What the example Makefiles share: finding the runs under DATA. Set OUT before including it.
# They keep to what GNU Make 3.81 has, which is what macOS ships.

ifndef DATA
$(error name the folder of runs: make DATA=/my/hcp)
endif

export PATH := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../.venv/bin):$(PATH)
# With its default shell, macOS's make looks for a plain command on the PATH that it started with.
SHELL := sh
.DELETE_ON_ERROR:
.SUFFIXES:

# Make cannot handle spaces in paths, so the data are reached through a link.
IN := $(OUT)/link-to-data
$(shell mkdir -p $(OUT) && from=$$(cd "$(DATA)" && pwd) && \
	{ [ "$$(readlink $(IN))" = "$$from" ] || ln -sfn "$$from" $(IN); } || rm -f $(IN))

# $(call note,NAME,COMMAND) keeps a command's output in a file that changes only when it does.
note = $(OUT)/$1$(shell PATH="$(PATH)"; ($2) > $(OUT)/$1.new; \
	cmp -s $(OUT)/$1.new $(OUT)/$1 && rm $(OUT)/$1.new || mv $(OUT)/$1.new $(OUT)/$1)
# Prints the runs, one a line. The shell expands the pattern, as a command line could not hold them all.
LIST_RUNS = printf '%s\n' $(IN)/$(RUNS)

# MIX_RELEASES=yes accepts RUNS from several of HCP's releases or pipelines.
MIX := $(if $(MIX_RELEASES),--mix-releases)

# RUNS is a pattern under DATA. By default it is the first of these that matches anything.
HCP := */MNINonLinear/Results/rfMRI_REST?*_[LRAP][LRAP]/*
LAYOUTS := $(HCP)_MSMAll_hp*_tclean.dtseries.nii $(HCP)_MSMAll_hp*_clean.dtseries.nii \
	$(HCP)_clean.dtseries.nii $(HCP).dtseries.nii \
	sub-*/func/*.dtseries.nii sub-*/ses-*/func/*.dtseries.nii *.dtseries.nii $(MORE_LAYOUTS)
RUNS ?= $(firstword $(foreach layout,$(LAYOUTS),$(if $(wildcard $(IN)/$(layout)),$(layout))))
SCANS := $(if $(RUNS),$(wildcard $(IN)/$(RUNS)))
ifeq ($(origin RUNS),file)
# A run that only a later pattern finds is from another release or pipeline.
OTHERS := $(filter-out $(dir $(SCANS)),$(dir $(wildcard $(IN)/$(HCP).dtseries.nii)))
ifneq ($(and $(findstring MNINonLinear,$(RUNS)),$(OTHERS)),)
$(error $(firstword $(OTHERS)) has no file like $(notdir $(RUNS)), as other runs do, so the tree mixes \
	HCP's releases or pipelines. Choose one with RUNS='$(RUNS)')
endif
endif
ifeq ($(SCANS),)
$(error no runs found in $(DATA); name them with RUNS='*.dtseries.nii')
endif
