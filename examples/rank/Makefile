# Which alignment method is best for my film or task?
#
#     make -C examples/rank DATA=/my/film
#     make -C examples/rank DATA=/my/task LABELS=/my/task/labels.tsv
#
# Every method is fitted on TRAIN and scored on TEST: by decoding if there are labels, and else by
# matching segments. The winner's score is a little flattering, so report it on a third run.

OUT ?= results
TRAIN ?= run-1
TEST ?= run-2
# For ha-fit; for the methods that keep the columns; and for every command that reads the runs.
FIT_OPTIONS ?=
SEARCHLIGHT ?= --radius 7
READ_OPTIONS ?=
# METHODS, CURVES, COLUMNS_KEPT and FRAMES can be set too, as can RUNS, a pattern under DATA.

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
MORE_LAYOUTS := */MNINonLinear/Results/tfMRI_MOVIE*/*_Atlas_MSMAll_hp2000_clean.dtseries.nii *.npy
include $(HERE)../runs.mk

LABELLING := $(if $(LABELS),--labels '$(LABELS)')$(if $(EVENTS),--events '$(EVENTS)')
SCORE := $(if $(LABELLING),ha-decode $(LABELLING),ha-isc)
LIST := $(call note,runs.txt,$(LIST_RUNS))
# The first training run's frames, its columns, and what those are.
SHAPE := $(shell PATH="$(PATH)"; ha-info -q --run '$(TRAIN)' $(READ_OPTIONS) - < $(LIST) | sed -n 2p | cut -f5-7)
shares = $(shell n=$1; for d in 8 4 2; do [ $$((n / d)) -lt 12 ] || echo $$((n / d)); done)
FRAMES ?= $(call shares,$(word 1,$(SHAPE)))
COLUMNS_KEPT ?= $(call shares,$(word 2,$(SHAPE)))
PLACED := $(filter vertices voxels,$(SHAPE))

KEEPERS := procrustes regularized promises ridge ot
SUPERVISED := ldha sha sstl
METHODS ?= procrustes regularized ridge $(if $(PLACED),promises ot) srm gcca svd $(if $(LABELLING),ldha sha)
CURVES ?= $(filter procrustes regularized srm gcca,$(METHODS))

# A changed setting redoes the fits.
SETTINGS := $(call note,settings.txt,readlink $(IN); \
	echo '$(TRAIN)' '$(TEST)' $(FIT_OPTIONS) $(SEARCHLIGHT) $(READ_OPTIONS) $(LABELLING))

# A score's file is METHOD.tsv, METHOD+columns+N.tsv or METHOD+frames+N.tsv.
SCORES := $(patsubst %,$(OUT)/%.tsv,unaligned $(METHODS) \
	$(foreach m,$(CURVES),$(COLUMNS_KEPT:%=$m+columns+%) $(FRAMES:%=$m+frames+%)))

all: $(SCORES)
	python $(HERE)plot.py $(OUT) $(wordlist 1,2,$(SHAPE)) $^
.PHONY: all

$(OUT)/unaligned.tsv: $(SCANS) $(LIST) $(SETTINGS) $(wildcard $(LABELS))
	$(SCORE) --run '$(TEST)' $(READ_OPTIONS) -o $@ - < $(LIST)

part = $(word $1,$(subst +, ,$*))
$(OUT)/%.tsv: $(SCANS) $(LIST) $(SETTINGS) $(wildcard $(LABELS))
	ha-fit --features response --run '$(TRAIN)' --method $(call part,1) $(FIT_OPTIONS) \
		$(if $(filter $(KEEPERS),$(call part,1)),$(if $(PLACED),$(SEARCHLIGHT),--scheme whole)) \
		$(if $(filter $(SUPERVISED),$(call part,1)),$(LABELLING)) \
		$(if $(filter columns,$(call part,2)),--select-features $(call part,3)) \
		$(if $(filter frames,$(call part,2)),--frames :$(call part,3) --force) \
		$(READ_OPTIONS) -o $(@:.tsv=.h5) - < $(LIST)
	ha-apply $(@:.tsv=.h5) --run '$(TEST)' $(READ_OPTIONS) - < $(LIST) | $(SCORE) -o $@
	rm $(@:.tsv=.h5)
