import functools

from torch.nn import functional

from deepsift.serving.networks.catalogue import to_weights
from deepsift.serving.networks.glare.meter import GlareMeter
from deepsift.training.files import shared_decoder
from deepsift.training.loop import Schedule, fit, tensor
from deepsift.training.plan import HeldOutExample, TrainedDetector
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.verdicts.policy import Rule

PRESETS = {"starter": Schedule(steps=60, learning_rate=0.1)}


def train(plan):
    pictures = tensor([_first_picture(example) for example in plan.learn_from])
    labels = tensor([[float(example.is_fake)] for example in plan.learn_from])
    meter, arguments = plan.start("glare_meter", GlareMeter, colours=3)
    schedule = plan.recipe.of(PRESETS)
    checkpoint = plan.workspace.path("glare_meter", plan.inputs(plan.learn_from, "glare_meter"), schedule)

    def loss(model, _rng):
        return functional.binary_cross_entropy_with_logits(model(pictures), labels)

    fit(meter, loss, schedule, plan.seed, checkpoint)
    return TrainedDetector(
        {"glare_meter": to_weights(meter, arguments, {"pictures": pictures[:1].cpu()}, ["logit"])},
        {"too_bright": Rule({"glare_level": 1})},
        [HeldOutExample(e.is_fake, e.group, functools.partial(_signals, e)) for e in plan.held_out],
    )


def _signals(example, models, _settings):
    return signals_from(glare_level=models.run("glare_meter", pictures=_first_picture(example)[None])["logit"].item())


def _first_picture(example):
    with shared_decoder().open_path(example.path) as media:
        media.first_frame()
        return media.shrunk((32, 32))
