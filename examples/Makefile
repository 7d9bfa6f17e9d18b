# Does hyperalignment change how alike subjects are, how reliable, and how well traits are predicted?
#
#     make -C examples DATA=/my/hcp -j2
#
# DATA is an HCP tree, fMRIPrep's folder, another BIDS tree, or a folder of SUBJECT_RUN.dtseries.nii
# files. Scans go through each step in batches, so a changed input redoes only its batch. To adapt the
# study, copy this file with runs.mk, check_runs.py and fmriprep.mk, which find, check and denoise the runs.
#
# A fine connectome of a whole brain is 131 MB: with four arms and two held-out runs, 1 GB of disk
# for each subject. FINE=no leaves that scale out.

# ---- Settings

OUT ?= results
# The run to fit on: by default Rest1_LR, or else the first of those that most subjects have.
TRAIN ?=
# The second day's runs, and the one among them that its transforms are fitted on.
DAY2 ?= Rest2
TRAIN2 ?= Rest2_LR
# Those of these columns that the tables have are predicted. Handedness, Height and Weight work too.
MEASURES ?= Age_in_Yrs BMI DSM_Depr_Raw PMAT24_A_CR Gender
# Columns to adjust for. After fMRIPrep, subject_mean_fd is each subject's motion.
COVARIATES ?=
FINE ?= yes
# The scans in a batch. Starting a command costs about as much as a scan does.
BATCH ?= 20
FIT_OPTIONS ?=
FINE_OPTIONS ?=
PREDICT_OPTIONS ?=

# Gives IN (the data's folder), LIST (a file that lists the runs) and a few helpers.
include $(dir $(lastword $(MAKEFILE_LIST)))runs.mk

# For fMRIPrep's runs, all that follows waits until they are denoised.
ifdef NEEDS_DENOISING
include $(EXAMPLES)fmriprep.mk
else

override TRAIN := $(call check_runs,--train '$(TRAIN)' --second '$(TRAIN2)' '$(DAY2)')
TRAINING := $(call runs_named,$(TRAIN),$(OUT)/training.txt)
TRAINING2 := $(call runs_named,$(TRAIN2),$(OUT)/training2.txt)
BATCHES := $(or $(call batches_of,$(BATCH)),$(error the runs could not be listed))
SECOND_DAY := $(if $(call runs_named,$(DAY2),$(OUT)/day2.txt),$(call batches_with,$(OUT)/day2.txt))

# These can be set too, as can RUNS, SUBJECT, EXCLUDE and MIX_RELEASES. Their defaults follow the data.
BEHAVIOR ?= $(wildcard $(IN)/*.csv $(IN)/participants.tsv)
TARGETS ?= $(MEASURES_IN_TABLES)
ARMS ?= unaligned aligned $(if $(TRAINING2),independent) smoothed
ifndef ATLASES
ATLASES := glasser $(if $(HAS_SUBCORTEX),cole-anticevic)
endif

# Prediction and the fine scale use the same runs in every arm: those that no fit has seen.
NOT_TRAIN := $(filter-out $(call batches_with,$(OUT)/training.txt),$(BATCHES))
SECOND_FIT := $(if $(filter independent,$(ARMS)),$(call batches_with,$(OUT)/training2.txt))
HELD_OUT := $(or $(filter-out $(SECOND_FIT),$(NOT_TRAIN)),$(NOT_TRAIN),$(BATCHES))
HELD_OUT_RUNS := $(sort $(basename $(HELD_OUT)))

# The rules are for the first atlas. The last rule repeats them for the others.
FOLDERS := $(call folders_of,$(ATLASES))
override ATLAS := $(firstword $(ATLASES))
FOLDER := $(firstword $(FOLDERS))
OTHER_ATLASES := $(filter-out $(ATLAS),$(ATLASES))
OTHER_FOLDERS := $(filter-out $(FOLDER),$(FOLDERS))

all: $(FOLDER)/report.html

# ---- 1. Fit the transforms

# This waits for the jobs that need no transform, and then takes every core.
$(OUT)/xfm.h5: $(TRAINING) $(OUT)/training.txt $(OUT)/source.txt $(OUT)/fit.txt \
		| $(LIST) $(BATCHES:%=$(FOLDER)/unaligned/%.h5)
	ha-fit --train '$(TRAIN)' $(MIX) $(FIT_OPTIONS) -o $@ < $(LIST)

# The second day's own transforms, to the same template.
$(OUT)/xfm2.h5: $(OUT)/xfm.h5 $(TRAINING2) $(OUT)/training2.txt
	ha-fit --template $< --train '$(TRAIN2)' $(MIX) $(SHARE) -o $@ < $(OUT)/training2.txt

# ---- 2. Make the parcel connectomes of each batch, in each arm
# A new arm is one more rule here and one in step 3, and its name in ARMS.
# One reading of the runs serves every atlas, so the others' files are ready when their turn comes.

SMOOTH = ha-apply $(OUT)/xfm.h5 --control smooth $(MIX) $(SHARE)
CORRELATE = ha-connectome --zscore $(ATLASES:%=--atlas %) $(MIX) $(SHARE) \
	-o $(if $(OTHER_ATLASES),$(OUT)/{atlas}/$(notdir $(@D))/$(@F),$@)
MAKE_FOLDERS = mkdir -p $(FOLDERS:=/$(notdir $(@D)))
PARCELS := $(FOLDER)/atlas.txt $(wildcard $(ATLAS))
OTHER_PARCELS := $(OTHER_FOLDERS:=/atlas.txt)

$(FOLDER)/unaligned/%.h5: $(OUT)/batches/%.txt $(OUT)/source.txt $(PARCELS) | $(OTHER_PARCELS)
	@$(MAKE_FOLDERS)
	$(CORRELATE) < $<

$(FOLDER)/aligned/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm.h5 $(PARCELS) | $(OTHER_PARCELS)
	@$(MAKE_FOLDERS)
	$(CORRELATE) --transform $(OUT)/xfm.h5 < $<

# The control: blurred as much as the transforms blur, and not aligned.
$(FOLDER)/smoothed/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm.h5 $(PARCELS) | $(OTHER_PARCELS)
	@$(MAKE_FOLDERS)
	$(SMOOTH) < $< | $(CORRELATE)

# Independent transforms: the second day's runs go through its own...
$(SECOND_DAY:%=$(FOLDER)/independent/%.h5): \
$(FOLDER)/independent/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm2.h5 $(OUT)/day2.txt $(PARCELS) \
		| $(OTHER_PARCELS)
	@$(MAKE_FOLDERS)
	$(CORRELATE) --transform $(OUT)/xfm2.h5 < $<

# ...and the other runs are those of the aligned arm.
$(FOLDER)/independent/%.h5: $(FOLDER)/aligned/%.h5 $(OUT)/day2.txt
	@mkdir -p $(@D)
	cp $< $@

# ---- 3. The same at the fine scale: each column's correlations with the parcels

PROFILES = ha-connectome --targets $(ATLAS) $(FINE_OPTIONS) $(MIX) $(SHARE)
FINE_SETTINGS := $(PARCELS) $(OUT)/fine.txt

$(FOLDER)/fine-unaligned/%.h5: $(OUT)/batches/%.txt $(OUT)/source.txt $(FINE_SETTINGS)
	@mkdir -p $(@D)
	$(PROFILES) -o $@ < $<

$(FOLDER)/fine-aligned/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm.h5 $(FINE_SETTINGS)
	@mkdir -p $(@D)
	$(PROFILES) -o $@ --transform $(OUT)/xfm.h5 < $<

$(FOLDER)/fine-smoothed/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm.h5 $(FINE_SETTINGS)
	@mkdir -p $(@D)
	$(SMOOTH) < $< | $(PROFILES) -o $@

$(SECOND_DAY:%=$(FOLDER)/fine-independent/%.h5): \
$(FOLDER)/fine-independent/%.h5: $(OUT)/batches/%.txt $(OUT)/xfm2.h5 $(OUT)/day2.txt $(FINE_SETTINGS)
	@mkdir -p $(@D)
	$(PROFILES) -o $@ --transform $(OUT)/xfm2.h5 < $<

$(FOLDER)/fine-independent/%.h5: $(FOLDER)/fine-aligned/%.h5 $(OUT)/day2.txt
	@mkdir -p $(@D)
	cp $< $@

# ---- 4. Score each set: an arm at one scale

COARSE_SETS := $(ARMS:%=$(FOLDER)/%)
FINE_SETS := $(if $(filter-out no,$(FINE)),$(ARMS:%=$(FOLDER)/fine-%))

# SET.txt lists the set's connectomes, which may be too many for a command line.
$(COARSE_SETS:%=%.txt): %.txt: $(BATCH_TABLE) $(addprefix %/,$(BATCHES:=.h5))
	cut -f1 $(BATCH_TABLE) | sort -u | sed 's|.*|$*/&.h5|' > $@

$(FINE_SETS:%=%.txt): %.txt: $(OUT)/held-out.txt $(addprefix %/,$(HELD_OUT:=.h5))
	sed 's|.*|$*/&.h5|' $< > $@

%.i2c2.tsv: %.txt
	ha-i2c2 $(SHARE) -o $@ < $<

%.fingerprint.tsv: %.txt
	ha-fingerprint $(SHARE) -o $@ < $<

MOTION := $(if $(DENOISED),--behavior $(OUT)/cleaning.tsv)
PREDICT = ha-predict $(BEHAVIOR:%=--behavior %) $(MOTION) $(TARGETS:%=--target %) \
	$(COVARIATES:%=--covariate %) $(HELD_OUT_RUNS:%=--run %) $(SHARE)

%.predict.tsv: %.txt $(BEHAVIOR) $(OUT)/predict.txt $(OUT)/held-out.txt
	$(PREDICT) $(PREDICT_OPTIONS) --predictions $*.predictions.tsv -o $@ < $<

# Fine connectomes take ridge alone, which also scores each parcel.
RIDGE_OPTIONS = $(shell echo '$(PREDICT_OPTIONS)' | sed -E 's/--(model|width|epochs)[ =]+[^ ]+//g')

$(FINE_SETS:%=%.predict.tsv): %.predict.tsv: %.txt $(BEHAVIOR) $(OUT)/predict.txt
	$(PREDICT) $(RIDGE_OPTIONS) --predictions $*.predictions.tsv \
		--atlas $(ATLAS) --map $*.predict.pscalar.nii -o $@ < $<

# ---- 5. Compare the arms

SETS := $(COARSE_SETS) $(FINE_SETS)
REPEATED := $(if $(word 2,$(sort $(basename $(BATCHES)))),$(COARSE_SETS)) \
	$(if $(word 2,$(HELD_OUT_RUNS)),$(FINE_SETS))
TABLES := $(REPEATED:=.i2c2.tsv) $(REPEATED:=.fingerprint.tsv)
FITS := $(if $(filter-out unaligned,$(ARMS)),$(OUT)/xfm.h5) $(if $(filter independent,$(ARMS)),$(OUT)/xfm2.h5)

# A set's name in the report. There "independent" is a design, so that arm is "aligned-by-day".
name = $(patsubst independent,aligned-by-day,$(patsubst fine-%,%,$(notdir $1)))

ifneq ($(strip $(TARGETS)),)
TABLES += $(SETS:=.predict.tsv)
PREDICTIONS := $(foreach set,$(SETS),--predictions $(call name,$(set))=$(set).predictions.tsv) \
	$(foreach set,$(FINE_SETS),--prediction-map $(call name,$(set))=$(set).predict.pscalar.nii)
endif

$(FOLDER)/report.html: $(SETS:=.txt) $(TABLES) $(FITS) $(OUT)/predict.txt $(FOLDER)/sets.txt
	ha-report $(foreach set,$(SETS),$(call name,$(set))=@$(set).txt) \
		$(PREDICTIONS) $(FITS:%=--fit %) $(SHARE) -o $@
	@echo "The report is $(abspath $@)$(if $(PREDICTIONS),,. For prediction set BEHAVIOR and TARGETS.)"

# ---- Batches and settings as files, so that a change redoes the steps that name its file
# The + keeps `make -n` accurate.

# A batch's file lists its scans, and is as new as the newest of them.
$(BATCHES:%=$(OUT)/batches/%.txt): $(OUT)/batches/%.txt: ALWAYS
	+@awk '$$1 == "$*" { print $$2 }' $(BATCH_TABLE) | $(SAVE_IF_CHANGED) $@
	+@test -z "$$(find -L $$(cat $@) -newer $@)" || touch $@

$(OUT)/held-out.txt: ALWAYS
	+@printf '%s\n' $(HELD_OUT) | $(SAVE_IF_CHANGED) $@

$(OUT)/fit.txt: ALWAYS
	+@echo '$(FIT_OPTIONS)' | $(SAVE_IF_CHANGED) $@

$(OUT)/fine.txt: ALWAYS
	+@echo '$(FINE_OPTIONS)' | $(SAVE_IF_CHANGED) $@

$(FOLDERS:=/atlas.txt): %/atlas.txt: ALWAYS
	+@echo '$(call atlas_in,$*)' | $(SAVE_IF_CHANGED) $@

$(OUT)/predict.txt: ALWAYS
	+@echo '$(BEHAVIOR) $(TARGETS) $(COVARIATES) $(PREDICT_OPTIONS)' | $(SAVE_IF_CHANGED) $@

$(FOLDER)/sets.txt: ALWAYS
	+@echo '$(SETS)' | $(SAVE_IF_CHANGED) $@

# ---- The other atlases, for parcels only: make calls itself without the first, for all or for a file that you name

ifneq ($(OTHER_FOLDERS),)
all $(filter $(addsuffix /%,$(OTHER_FOLDERS)),$(MAKECMDGOALS)): $(FOLDER)/report.html ALWAYS
	@$(MAKE) -f $(firstword $(MAKEFILE_LIST)) ATLASES='$(OTHER_ATLASES)' FINE=no $@
endif

endif # NEEDS_DENOISING
