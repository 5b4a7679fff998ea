"""Networks small enough to train in seconds. Apart from drawn.py, which the device tests import without torch."""

from timm.models import create_model, register_model
from torch import nn

from drawn import format_set_options
from handlens_train.pictures.regionvit import RegionViT

TOY_ROCK_VIT_OPTIONS = format_set_options(
    "network.backbone=regionvit_toy network.side=56 network.weights=none folds=2 "
    "training.epochs=10 training.batch_size=12 training.precision=fp32 quantization.methods=[post-training,mixed]"
)
SMALL_CNN_OPTIONS = format_set_options(
    "network.backbone=test_resnet network.side=48 network.weights=none folds=2 held_out=[1] final=false "
    "training.epochs=12 training.batch_size=12"
)


@register_model
def regionvit_toy(pretrained=False, num_classes=0, **_):
    """At a side of 56, one block has four windows, and the other a grid that is smaller than a window."""
    return RegionViT(32, (1, 0, 1), deep_tokenizer=True, num_classes=num_classes)


@register_model
def inception_toy(pretrained=False, **options):
    """Inception-v3 up to its first block of factorized 7x7 convolutions, with the auxiliary head."""
    model = create_model("inception_v3.tv_in1k", pretrained, **options)
    for name in "6c", "6d", "6e", "7a", "7b", "7c":
        model.set_submodule(f"Mixed_{name}", nn.Identity())
    return model


@register_model
def inception_shallow(pretrained=False, **options):
    """Inception-v3 with each of its five block types, but without the blocks that only repeat one."""
    model = create_model("inception_v3.tv_in1k", pretrained, **options)
    for name in "5d", "6c", "6d", "6e", "7c":
        model.set_submodule(f"Mixed_{name}", nn.Identity())
    return model


@register_model
def mobilenet_toy(pretrained=False, **options):
    """The backbone of the recipe `grain`, with only the first and the last block of each stage."""
    model = create_model("mobilenetv4_conv_small.e2400_r224_in1k", pretrained, **options)
    for stage in model.blocks:
        del stage[1:-1]
    return model
