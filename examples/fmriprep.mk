# The step before the study, where DATA is fMRIPrep's folder: check the runs, and denoise them.
# Then make calls itself for the study proper.

# Options of ha-clean. CLEAN=no takes the runs as they are.
CLEAN ?= --strategy 36P --band 0.01 0.08 --max-fd 0.5 --min-frames 100
# The space to use: by default CIFTI, else fsaverage5 or fsaverage6, else MNI.
VARIANT ?=
# By default rest, or every task if there is no rest.
TASK ?=

# RUNS, if it is set, takes the place of VARIANT and TASK.
WHICH := $(if $(filter file,$(origin RUNS)),--variant '$(VARIANT)' --task '$(TASK)',--runs '$(RUNS)')
PREPARED := $(OUT)/fmriprep-runs.txt

# A dry run stops here if there is nothing yet for the study to list.
all $(filter-out all $(OUT)/cleaning.tsv,$(MAKECMDGOALS)): $(OUT)/cleaning.tsv ALWAYS
	@test ! -f $< || $(MAKE) -f $(firstword $(MAKEFILE_LIST)) DENOISED=yes SUBJECT= EXCLUDE= $@

# The settings, in a file that is also as new as the newest run or table of confounds.
$(OUT)/denoising.txt: ALWAYS
	+@echo "$$(cd $(IN) && pwd -P)" $(CLEAN) $(WHICH) $(CHOICE) $(ATLASES) \
		"$$(cat /dev/null $(patsubst @%,%,$(filter @%,$(SUBJECT) $(EXCLUDE))))" | $(SAVE_IF_CHANGED) $@
	+@test -z "$$(find -L $(IN)/ -path '*/sub-*/func*' -newer $@ | head -n 1)" || touch $@

$(PREPARED): $(OUT)/denoising.txt
	@rm -f $@
	$(CHECK) --fmriprep $(IN) $(WHICH) $(CHOICE) $(if $(filter --confounds%,$(CLEAN)),--own-confounds) \
		--atlas $(or $(ATLASES),glasser) --list $@ --reasons $(OUT)/unreadable.tsv

# CIFTI holds any space, both hemispheres in one file, and is quick to read again and again.
$(OUT)/cleaning.tsv: $(PREPARED)
	rm -rf $(OUT)/denoised $@
	ha-clean $(CLEAN) --summary $@ --format cifti -o $(OUT)/denoised/ < $<
