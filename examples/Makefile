# Does hyperalignment change the reliability of connectomes, and prediction from them?
#
#     make -C examples DATA=/my/hcp -j2
#
# DATA is an HCP tree, a BIDS tree, or a folder of SUBJECT_RUN.dtseries.nii files. Each run has
# its own connectome file, so a changed input redoes only what it touches.

OUT ?= results
TRAIN ?= Rest1_LR
# The second day's runs, and the one among them that its transforms are fitted on.
DAY2 ?= Rest2
TRAIN2 ?= Rest2_LR
# Those of these columns that the tables have are predicted. Handedness, Height and Weight work too.
MEASURES ?= Age_in_Yrs BMI DSM_Depr_Raw PMAT24_A_CR Gender
FIT_OPTIONS ?=
PREDICT_OPTIONS ?=
# ARMS, ATLASES, RUNS, BEHAVIOR and TARGETS can be set too. Their defaults follow the data.

include $(dir $(lastword $(MAKEFILE_LIST)))runs.mk

BEHAVIOR ?= $(wildcard $(IN)/*.csv)
ifndef TARGETS
TARGETS := $(if $(BEHAVIOR),$(foreach name,$(MEASURES),$(shell grep -aqw $(name) $(BEHAVIOR) && echo $(name))))
endif

files_of = ha-info -q --run '$1' < $(LIST) 2>/dev/null | tail -n +2 | cut -f1
SOURCE := $(call note,source.txt,cd $(IN) && pwd -P)
LIST := $(call note,runs.txt,$(LIST_RUNS))
TRAINING := $(call note,training.txt,$(call files_of,$(TRAIN)))
TRAINING2 := $(call note,training2.txt,$(call files_of,$(TRAIN2)))
SECOND_DAY := $(call note,day2.txt,$(call files_of,$(DAY2)))
FIT := $(call note,fit.txt,echo '$(FIT_OPTIONS)')
PREDICT := $(call note,predict.txt,echo '$(BEHAVIOR) $(TARGETS) $(PREDICT_OPTIONS)')

# The arms: as they are; as the study aligned them; with a transform for each day; only smoothed.
ifndef ARMS
ARMS := unaligned aligned $(if $(shell head -n 1 $(TRAINING2)),independent) smoothed
endif
ifndef ATLASES
ATLASES := glasser $(shell PATH="$(PATH)"; ha-info $(firstword $(SCANS)) | grep -q '31,870 voxels' && echo cole-anticevic)
endif
CHOSEN := $(call note,arms.txt,echo '$(ARMS)')

# Under -jN the jobs share the cores.
CORES := $(or $(OMP_NUM_THREADS),$(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN))
SLOTS = $(if $(filter -j,$(MAKEFLAGS)),$(CORES),$(or $(patsubst -j%,%,$(filter -j%,$(MAKEFLAGS))),1))
SHARE = --threads $(shell echo $$(($(CORES) > $(SLOTS) ? $(CORES) / $(SLOTS) : 1)))

folder = $(OUT)/$(basename $(basename $(notdir $1)))
# $(call connectomes,ATLAS,ARM[,SCANS])
connectomes = $(patsubst $(IN)/%.dtseries.nii,$(call folder,$1)/$2/%.h5,$(or $3,$(SCANS)))
STATISTICS := i2c2 fingerprint $(if $(TARGETS),predict)
REPORTS := $(foreach atlas,$(ATLASES),$(call folder,$(atlas))/report.html)

all: $(REPORTS)
.PHONY: all

# The first fit waits for the other jobs, and then takes every core.
$(OUT)/xfm.h5: $(shell cat $(TRAINING)) $(TRAINING) $(FIT) $(SOURCE) \
		| $(foreach atlas,$(ATLASES),$(call connectomes,$(atlas),unaligned))
	ha-fit --train '$(TRAIN)' $(MIX) $(FIT_OPTIONS) -o $@ < $(LIST)

$(OUT)/xfm2.h5: $(OUT)/xfm.h5 $(shell cat $(TRAINING2)) $(TRAINING2)
	ha-fit --template $< --train '$(TRAIN2)' $(MIX) $(SHARE) -o $@ < $(LIST)

# The rules for one atlas ($1), whose results go in the folder $2.
define ATLAS_RULES
$2/%.h5: CONNECT = ha-parcellate --zscore --atlas $1 $(MIX) $$(SHARE) $$(RAW) | ha-connectome $$(SHARE) -o $$@
$2/unaligned/%.h5: RAW = $$<

$(call connectomes,$1,unaligned): $2/unaligned/%.h5: $(IN)/%.dtseries.nii $(SOURCE) $(wildcard $1)
	@mkdir -p $$(@D)
	$$(CONNECT)

$(call connectomes,$1,aligned): $2/aligned/%.h5: $(IN)/%.dtseries.nii $(OUT)/xfm.h5 $(wildcard $1)
	@mkdir -p $$(@D)
	ha-apply $(OUT)/xfm.h5 $$(SHARE) $$< | $$(CONNECT)

$(call connectomes,$1,smoothed): $2/smoothed/%.h5: $(IN)/%.dtseries.nii $(OUT)/xfm.h5 $(wildcard $1)
	@mkdir -p $$(@D)
	ha-apply $(OUT)/xfm.h5 --control smooth $$(SHARE) $$< | $$(CONNECT)

$(if $(LATER),$(call connectomes,$1,independent,$(LATER))): $2/independent/%.h5: $(IN)/%.dtseries.nii $(OUT)/xfm2.h5 $(wildcard $1)
	@mkdir -p $$(@D)
	ha-apply $(OUT)/xfm2.h5 $$(SHARE) $$< | $$(CONNECT)

$(call connectomes,$1,independent,$(filter-out $(LATER),$(SCANS))): $2/independent/%.h5: $2/aligned/%.h5 $(SECOND_DAY)
	@mkdir -p $$(@D)
	cp $$< $$@

# An arm's connectomes, one path a line.
$(foreach arm,$(ARMS),$(eval $2/$(arm).txt: $(call connectomes,$1,$(arm))))
$(ARMS:%=$2/%.txt): $2/%.txt: $(LIST)
	sed 's|^$(IN)/|$2/$$*/|; s|\.dtseries\.nii$$$$|.h5|' $(LIST) > $$@

$2/report.html: $(foreach arm,$(ARMS),$(STATISTICS:%=$2/$(arm).%.tsv)) $(CHOSEN)
	ha-report $(ARMS:%=@$2/%.txt) $(if $(TARGETS),$(foreach arm,$(ARMS),--predictions $(arm)=$2/$(arm).predictions.tsv)) $$(SHARE) -o $$@
	@tail -n +1 $(ARMS:%=$2/%.i2c2.tsv)
	@echo "The report is $$(abspath $$@)$(if $(TARGETS),,. For prediction set BEHAVIOR and TARGETS.)"
endef
LATER := $(shell cat $(SECOND_DAY))
$(foreach atlas,$(ATLASES),$(eval $(call ATLAS_RULES,$(atlas),$(call folder,$(atlas)))))

%.i2c2.tsv: %.txt
	ha-i2c2 $(SHARE) -o $@ < $<

%.fingerprint.tsv: %.txt
	ha-fingerprint $(SHARE) -o $@ < $<

%.predict.tsv: %.txt $(BEHAVIOR) $(PREDICT)
	ha-predict $(BEHAVIOR:%=--behavior %) $(TARGETS:%=--target %) $(PREDICT_OPTIONS) $(SHARE) \
		--predictions $*.predictions.tsv -o $@ < $<
