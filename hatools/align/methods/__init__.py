"""The alignment methods, a file each. `base.py` says what one must provide."""

from hatools.align.methods.base import Method
from hatools.align.methods.cae import ConvolutionalAutoencoder
from hatools.align.methods.deep import Deep
from hatools.align.methods.gcca import GeneralisedCca
from hatools.align.methods.kernel import Kernel
from hatools.align.methods.ldha import LocalDiscriminant
from hatools.align.methods.ot import OptimalTransport
from hatools.align.methods.procrustes import Procrustes
from hatools.align.methods.promises import ProMises
from hatools.align.methods.regularized import Regularized
from hatools.align.methods.ridge import Ridge
from hatools.align.methods.sha import Supervised
from hatools.align.methods.srm import DeterministicSrm, ProbabilisticSrm
from hatools.align.methods.sstl import SharedSpaceTransfer
from hatools.align.methods.svd import JointSvd
from hatools.align.methods.sync import Synchronised

METHODS: dict[str, type[Method]] = {
    "procrustes": Procrustes,
    "regularized": Regularized,
    "promises": ProMises,
    "ridge": Ridge,
    "ot": OptimalTransport,
    "srm": ProbabilisticSrm,
    "detsrm": DeterministicSrm,
    "gcca": GeneralisedCca,
    "svd": JointSvd,
    "kernel": Kernel,
    "sync": Synchronised,
    "ldha": LocalDiscriminant,
    "sha": Supervised,
    "sstl": SharedSpaceTransfer,
    "deep": Deep,
    "cae": ConvolutionalAutoencoder,
}
