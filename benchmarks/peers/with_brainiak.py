"""BrainIAK's probabilistic SRM, with its defaults, on the cortex of each run."""

import sys

from brainiak.funcalign.srm import SRM
from loading import CORTEX, read_run

components, *runs = sys.argv[1:]
SRM(features=int(components)).fit([read_run(run, slice(0, CORTEX)).T for run in runs])
