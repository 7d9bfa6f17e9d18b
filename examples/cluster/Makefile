# A large cohort: a template from some subjects, then independent work for each subject.
#
#     make -C examples/cluster DATA=/my/hcp -j16        on one machine
#     examples/cluster/submit.sh DATA=/my/hcp           on SLURM
#
# DATA is an HCP tree, a BIDS tree, or a folder of SUBJECT_RUN.dtseries.nii files.

OUT ?= results
TRAIN ?= Rest1_LR
ATLAS ?= glasser
TEMPLATE_SUBJECTS ?= 100
THREADS ?= 1
FIT_OPTIONS ?=
# For prediction: PREDICT_OPTIONS='--behavior hcp.csv --target PMAT24_A_CR'
PREDICT_OPTIONS ?=

include $(dir $(lastword $(MAKEFILE_LIST)))../runs.mk

# The cohort is listed once, so that array jobs need not each read every header, and a subject's
# number stays the same. To take in new subjects, remove OUT/subjects.txt; the template is kept.
ifeq ($(wildcard $(OUT)/subjects.txt),)
$(shell PATH="$(PATH)"; mkdir -p $(OUT)/runs $(OUT)/xfm $(OUT)/connectomes; \
	$(LIST_RUNS) | ha-info | awk -F '\t' -v runs=$(OUT)/runs/ \
	'NR > 1 { if ($$2 != last) { close(list); print last = $$2 }; list = runs $$2 ".txt.new"; print $$1 > list }' \
	> $(OUT)/subjects.new; for new in $(OUT)/runs/*.new; do cmp -s $$new $${new%.new} && rm $$new || mv $$new $${new%.new}; done; \
	test -s $(OUT)/subjects.new && mv $(OUT)/subjects.new $(OUT)/subjects.txt)
endif
SUBJECTS := $(shell cat $(OUT)/subjects.txt)
ifeq ($(SUBJECTS),)
$(error no subjects found in $(DATA))
endif

all: $(patsubst %,$(OUT)/%.tsv,i2c2 fingerprint $(if $(PREDICT_OPTIONS),predict))
TRAINING := $(OUT)/training-$(TRAIN).txt
template: $(TRAINING) $(OUT)/template.h5
count:
	@echo $(words $(SUBJECTS))
# For an array task: PER_TASK subjects, from line N of subjects.txt.
N ?= 1
PER_TASK ?= 1
subject: $(patsubst %,$(OUT)/connectomes/%.h5,$(wordlist 1,$(PER_TASK),$(wordlist $(N),$(words $(SUBJECTS)),$(SUBJECTS))))
.PHONY: all template count subject
.SECONDARY:
.SECONDEXPANSION:

# TRAIN is read against the whole cohort. To a job that sees one subject, who lacks the run of
# that very name, it could mean another.
$(TRAINING): $(OUT)/subjects.txt
	sed 's|.*|$(OUT)/runs/&.txt|' $< | xargs cat | ha-info --run '$(TRAIN)' -o $@.tsv
	tail -n +2 $@.tsv | cut -f1 > $@.new && mv $@.new $@ && rm $@.tsv

# Subjects spread evenly through the list, since neighbours in it may share a site or a family.
$(OUT)/template.h5: | $(TRAINING)
	awk '{ if (int(NR * $(TEMPLATE_SUBJECTS) / $(words $(SUBJECTS))) > taken) { taken++; print "$(OUT)/runs/" $$0 ".txt" } }' \
		$(OUT)/subjects.txt | xargs cat | grep -Fxf $(TRAINING) | ha-fit $(MIX) $(FIT_OPTIONS) -o $@

$(OUT)/xfm/%.h5: $(OUT)/runs/%.txt $(OUT)/template.h5 $$(shell cat $(OUT)/runs/$$*.txt) | $(TRAINING)
	@grep -qFxf $(TRAINING) $< || { echo "subject $* has no run that TRAIN=$(TRAIN) names" >&2; exit 1; }
	grep -Fxf $(TRAINING) $< | ha-fit --template $(OUT)/template.h5 $(MIX) --threads $(THREADS) -o $@

$(OUT)/connectomes/%.h5: $(OUT)/runs/%.txt $(OUT)/xfm/%.h5
	ha-apply $(OUT)/xfm/$*.h5 $(MIX) --threads $(THREADS) < $< \
		| ha-parcellate --atlas $(ATLAS) --threads $(THREADS) | ha-connectome --threads 1 -o $@

# One path a line, since 10,000 of them are too many for a command line.
$(OUT)/connectomes.txt: $(OUT)/subjects.txt $(SUBJECTS:%=$(OUT)/connectomes/%.h5)
	sed 's|.*|$(OUT)/connectomes/&.h5|' $< > $@

$(OUT)/i2c2.tsv $(OUT)/fingerprint.tsv $(OUT)/predict.tsv: $(OUT)/%.tsv: $(OUT)/connectomes.txt
	ha-$* $(if $(filter predict,$*),$(PREDICT_OPTIONS)) -o $@ < $<
