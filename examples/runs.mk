# What the example Makefiles share: finding the runs under DATA. Set OUT before including it.

ifndef DATA
$(error name the folder of runs: make DATA=/my/hcp)
endif

export PATH := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../.venv/bin):$(PATH)
.DELETE_ON_ERROR:
.SUFFIXES:

# Make cannot handle spaces in paths, so the data are reached through a link.
IN := $(OUT)/link-to-data
$(shell mkdir -p $(OUT) && from=$$(cd "$(DATA)" && pwd) && \
	{ [ "$$(readlink $(IN))" = "$$from" ] || ln -sfn "$$from" $(IN); } || rm -f $(IN))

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
