# A large cohort: a template from some subjects, then independent work for each subject.
#
#     make -C examples/cluster DATA=/my/hcp -j16        on one machine
#     examples/cluster/submit.sh DATA=/my/hcp           on SLURM
#
# DATA is an HCP tree, a BIDS tree, or a folder of SUBJECT_RUN.dtseries.nii files.

OUT ?= results
# By default Rest1_LR, or else the first of the runs that most subjects have.
TRAIN ?=
ATLAS ?= glasser
TEMPLATE_SUBJECTS ?= 100
THREADS ?= 1
FIT_OPTIONS ?=
# For prediction: PREDICT_OPTIONS='--behavior hcp.csv --target PMAT24_A_CR'
PREDICT_OPTIONS ?=

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
include $(HERE)../runs.mk

ifdef NEEDS_DENOISING
$(error $(DATA) is fMRIPrep's, and not denoised. Give DATA the folder that ha-clean writes with \
	--format cifti, or set CLEAN=no)
endif

# The cohort is checked and listed once, so that array jobs need not each read every header, and a subject's
# number stays the same. To take in new subjects, remove OUT/subjects.txt; the template is kept.
ifeq ($(wildcard $(OUT)/subjects.txt),)
$(shell echo '$(call check_runs,--train '$(TRAIN)')' > $(OUT)/train.txt)
$(shell $(LIST_RUNS) | $(INFO) | sh $(HERE)list_subjects.sh $(OUT))
endif
override TRAIN := $(or $(TRAIN),$(shell cat $(OUT)/train.txt 2>/dev/null),Rest1_LR)
SUBJECTS := $(shell cat $(OUT)/subjects.txt)
ifeq ($(SUBJECTS),)
$(error no subjects found in $(DATA))
endif

TRAINING := $(OUT)/training-$(TRAIN).txt

# ---- The goals, which submit.sh queues in this order

.PHONY: count template subject
count:
	@echo $(words $(SUBJECTS))

template: $(TRAINING) $(OUT)/template.h5

# One task of the array: PER_TASK subjects, from line N of subjects.txt.
N ?= 1
PER_TASK ?= 1
FROM_N := $(wordlist $(N),$(words $(SUBJECTS)),$(SUBJECTS))
subject: $(patsubst %,$(OUT)/connectomes/%.h5,$(wordlist 1,$(PER_TASK),$(FROM_N)))

all: $(OUT)/i2c2.tsv $(OUT)/fingerprint.tsv $(if $(PREDICT_OPTIONS),$(OUT)/predict.tsv)

# ---- 1. The template

# TRAIN is read against the whole cohort. To a job that sees one subject, who lacks the run of
# that very name, it could mean another.
$(TRAINING): $(OUT)/subjects.txt
	sed 's|.*|$(OUT)/runs/&.txt|' $< | xargs cat | ha-info --run '$(TRAIN)' -o $@.tsv
	tail -n +2 $@.tsv | cut -f1 > $@.new && mv $@.new $@ && rm $@.tsv

# Its subjects are spread evenly through the list, since neighbours may share a site or a family.
SPREAD = awk 'int(NR * $(TEMPLATE_SUBJECTS) / $(words $(SUBJECTS))) > taken { taken++; print }'
$(OUT)/template.h5: | $(TRAINING)
	$(SPREAD) $(OUT)/subjects.txt | sed 's|.*|$(OUT)/runs/&.txt|' | xargs cat \
		| grep -Fxf $(TRAINING) | ha-fit $(MIX) $(FIT_OPTIONS) -o $@

# ---- 2. Each subject

# Keep the transforms, and let the $$(shell) below name a subject's own runs as prerequisites.
.SECONDARY:
.SECONDEXPANSION:

$(OUT)/xfm/%.h5: $(OUT)/runs/%.txt $(OUT)/template.h5 $$(shell cat $(OUT)/runs/$$*.txt) | $(TRAINING)
	@grep -qFxf $(TRAINING) $< || { echo "subject $* has no run that TRAIN=$(TRAIN) names" >&2; exit 1; }
	grep -Fxf $(TRAINING) $< | ha-fit --template $(OUT)/template.h5 $(MIX) --threads $(THREADS) -o $@

$(OUT)/connectomes/%.h5: $(OUT)/runs/%.txt $(OUT)/xfm/%.h5
	ha-connectome --transform $(OUT)/xfm/$*.h5 --atlas $(ATLAS) $(MIX) --threads $(THREADS) -o $@ < $<

# ---- 3. The statistics

# One path a line, since 10,000 of them are too many for a command line.
$(OUT)/connectomes.txt: $(OUT)/subjects.txt $(SUBJECTS:%=$(OUT)/connectomes/%.h5)
	sed 's|.*|$(OUT)/connectomes/&.h5|' $< > $@

$(OUT)/i2c2.tsv: $(OUT)/connectomes.txt
	ha-i2c2 -o $@ < $<

$(OUT)/fingerprint.tsv: $(OUT)/connectomes.txt
	ha-fingerprint -o $@ < $<

$(OUT)/predict.tsv: $(OUT)/connectomes.txt
	ha-predict $(PREDICT_OPTIONS) -o $@ < $<
