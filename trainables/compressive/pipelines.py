"""The compressive methods, each a function from settings to its last stage."""

from functools import cache

import torch

from trainables.code import load
from trainables.compressive.baselines import FinetuneMultilinear, FinetuneStudent
from trainables.compressive.measurement import shape_of
from trainables.compressive.networks import Codec, TaskNetwork
from trainables.compressive.self_label import SelfLabelTeacher
from trainables.compressive.settings import CompressiveSettings
from trainables.compressive.student import Distil, StorePredictions, TransferSensing, TransferSynthesis
from trainables.compressive.teacher import TrainAutoencoder, TrainClassifier, TrainTeacher
from trainables.errors import InputError
from trainables.method import Method
from trainables.stage import Setup, Stage

_STORED_NUMBERS = 2**27
"""The most teacher outputs that are stored. For epochs past that, each student runs the teacher itself."""


def mclwp(settings: CompressiveSettings, setup: Setup) -> Stage:
    """Algorithm 1: train a nonlinear teacher, then move its knowledge into the student part by part."""
    setup = _labelled(settings, setup)
    classifier, autoencoder = _classifier(settings, setup), _autoencoder(settings, setup)
    return _student(settings, TrainTeacher(setup, classifier, autoencoder, settings.teacher.schedule))


def mclwp_s(settings: CompressiveSettings, setup: Setup, pool: Stage | None = None) -> Stage:
    """Algorithm 2: the same, with a teacher that labels the unlabelled signals, or a ``pool``, as it grows sure."""
    labelled = _labelled(settings, setup)
    rows = labelled.rows + pool.setup.rows if pool else setup.data.train + setup.data.unlabelled
    setup = labelled.but(rows=rows, pool=pool)
    if not setup.data.classes:
        raise InputError("mclwp_s labels by class probability, which regression lacks. Use method=mclwp.")
    if setup.rows == setup.labelled:
        raise InputError("mclwp_s has nothing unlabelled to learn from. Set labelled_fraction=0.2, or add such data.")
    classifier, autoencoder = _classifier(settings, labelled), _autoencoder(settings, setup)
    labelling = settings.self_label
    schedule = settings.teacher.schedule.model_copy(update={"epochs": labelling.round_epochs})
    teacher = SelfLabelTeacher(setup, classifier, autoencoder, schedule, labelling.confidence, labelling.rounds)
    return _student(settings, teacher)


def mcl(settings: CompressiveSettings, setup: Setup, learn_sensor: bool = True) -> Stage:
    setup, shape = _labelled(settings, setup), shape_of(settings.measurement, setup.data.shape)
    return FinetuneMultilinear(setup, _classifier(settings, setup), shape, settings.finetune, learn_sensor)


def mclwop(settings: CompressiveSettings, setup: Setup) -> Stage:
    setup = _labelled(settings, setup)
    autoencoder = _autoencoder(settings, setup, linear=True)
    return FinetuneStudent(setup, _classifier(settings, setup), autoencoder, settings.distil.schedule)


def random_sensing(settings: CompressiveSettings, setup: Setup) -> Stage:
    return mcl(settings, setup, learn_sensor=False)


def uncompressed(settings: CompressiveSettings, setup: Setup) -> Stage:
    return _classifier(settings, _labelled(settings, setup))


def _student(settings: CompressiveSettings, teacher: TrainTeacher) -> Stage:
    setup, distil = teacher.setup, settings.distil
    sensing = TransferSensing(setup, teacher, settings.sensing.schedule) if settings.sensing.transfer else None
    synthesis = TransferSynthesis(setup, teacher, sensing, settings.synthesis.schedule)
    transferred = synthesis if settings.synthesis.transfer else sensing
    stored_epochs = min(distil.epochs, _STORED_NUMBERS // (setup.rows * setup.data.outputs))
    predictions = StorePredictions(setup, teacher, stored_epochs)
    task_from_teacher = bool(transferred or distil.weight) or distil.untaught_start == "teacher"
    return Distil(setup, teacher, transferred, predictions, distil.schedule, distil.weight, task_from_teacher)


def _labelled(settings: CompressiveSettings, setup: Setup) -> Setup:
    data = setup.data
    if not data.outputs:
        raise InputError(f"method={settings.method} needs classes in every domain. Sort images into class folders.")
    count, fewest = round(data.train * settings.labelled_fraction), max(2, len(data.classes))
    if count < min(fewest, data.train):
        raise InputError(
            f"labelled_fraction={settings.labelled_fraction:g} keeps {count} of {data.train} labels, and at least "
            f"{fewest} are needed. Raise it."
        )
    error = "squared" if data.classes else settings.regression_loss
    graphs = not settings.classifier.network if settings.cuda_graphs is None else settings.cuda_graphs
    setup = setup.but(shift=settings.shift, epoch_steps=settings.epoch_steps, error=error, cuda_graphs=graphs)
    return setup.but(rows=count, labelled=count)


def _classifier(settings: CompressiveSettings, setup: Setup) -> TrainClassifier:
    chosen, signal, outputs = settings.classifier, setup.data.shape, setup.data.outputs
    if chosen.network:
        network = TaskNetwork(signal=signal, outputs=outputs, custom=chosen.network)
        _try_out(network, load(chosen.network))
    else:
        network = TaskNetwork(signal=signal, outputs=outputs, width=chosen.width, strided=chosen.strided)
    return TrainClassifier(setup, network, settings.classifier.schedule)


def _autoencoder(settings: CompressiveSettings, setup: Setup, linear: bool = False) -> TrainAutoencoder:
    codec = Codec(
        signal=setup.data.shape,
        measurement=shape_of(settings.measurement, setup.data.shape),
        capacity=settings.teacher.capacity,
        width=settings.autoencoder.width,
        encoder_width=1 if linear else settings.teacher.width,
    )
    # Nothing about the task or its network is in this stage's key.
    setup = setup.but(labelled=0, error="squared", cuda_graphs=settings.cuda_graphs is not False)
    return TrainAutoencoder(setup, codec, settings.autoencoder.schedule, linear)


@cache
def _try_out(network: TaskNetwork, function: object) -> None:
    """Once for each version of the user's ``function``."""
    batch = (2, network.signal[-1], *network.signal[:-1])
    try:
        given = tuple(network.bare().eval()(torch.zeros(batch).movedim(1, -1).contiguous().movedim(-1, 1)).shape)
        if given != (2, network.outputs):
            raise ValueError(f"it gave {given}")
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise InputError(
            f"classifier.network={network.custom} does not fit: {error}. Called with ({batch[1:]}, {network.outputs}), "
            f"it must return a module that maps a batch {batch} to (2, {network.outputs})."
        ) from error


_DEPLOYMENT = "trainables.compressive.deployment:deploy"
MCLWP = Method(CompressiveSettings, mclwp, deployment=_DEPLOYMENT)
MCLWP_S = Method(CompressiveSettings, mclwp_s, deployment=_DEPLOYMENT)
MCL = Method(CompressiveSettings, mcl, deployment=_DEPLOYMENT)
MCLWOP = Method(CompressiveSettings, mclwop, deployment=_DEPLOYMENT)
RANDOM_SENSING = Method(CompressiveSettings, random_sensing, control=True, deployment=_DEPLOYMENT)
UNCOMPRESSED = Method(CompressiveSettings, uncompressed, control=True)
