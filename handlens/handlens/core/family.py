"""What a model family supplies. A family is one `ModelFamily` and one entry in `handlens.families.FAMILIES`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from handlens.core.manifest import Manifest
from handlens_runtimes import Runtime


class ReadOptions(NamedTuple):
    laser: float | None = None  # nm
    assume_raman: bool = False


class Input(Protocol):
    """One spectrum, image or other value to identify, and its origin."""

    @property
    def file(self) -> str | None: ...

    @property
    def index(self) -> int: ...


class InputIdentifier(Protocol):
    manifest: Manifest[Any]

    def identify(self, inputs: Iterable[Any], /) -> Iterator[Any]:
        """Yield one result or `Failure` for each of `inputs`, in order."""


class HeadParameters(NamedTuple):
    """See `handlens.packs.few_shot_head`. Fitted by maximum likelihood on classes that no figure reports."""

    gain: float  # logits per unit of cosine between an embedding and the mean direction of a class's examples
    bias: float
    trained_logit_weight: float


class RadiusParameters(NamedTuple):
    """log(radius²) = bias + evidence_weight × evidence + (spread_weight + deficit_weight × deficit) × log(spread).

    `spread` is the mean squared distance from an example to its nearest neighbour. `evidence` is the network's best
    logit for the input, minus the pack's `min_evidence`, and `deficit` is max(-evidence, 0). The values balance
    recall and rejection rate on the classes that docs/teaching.md lists.
    """

    bias: float
    spread_weight: float  # below 1, because views of one specimen underestimate the spread of its class
    evidence_weight: float  # embeddings are closer together where the network rejects them more strongly
    deficit_weight: float
    gain: float  # logits per unit of log(radius² / distance²)


@dataclass(frozen=True)
class ModelFamily:
    noun: str  # for one input, in messages
    default_model: str
    suffixes: Collection[str]
    value_types: tuple[type, ...]  # that callers may pass instead of a file
    input_type: Callable[[Any, str | None, int], Input]  # a class, constructed from (value, file, index)
    grid_type: type  # a dataclass with a `shape`, stored in the manifest, that describes the model's input
    read_values: Callable[[Path, ReadOptions], Iterable[Any]]
    inspect_file: Callable[[str, ReadOptions], Any]
    preprocess_input: Callable[[Any, Any], NDArray[Any]]  # (input, grid), for teaching; raises if the input is unusable
    create_identifier: Callable[[Manifest[Any], Runtime], InputIdentifier]
    # The largest relative error of an output, by precision. A pack records tighter limits for its own network.
    tolerances: Mapping[str, float]
    head_parameters: HeadParameters
    radius_parameters: RadiusParameters
    is_ignored: Callable[[Path], bool] = lambda _: False  # in a directory, despite its suffix
    find_file_group: Callable[[Path], tuple[Path, ...]] = lambda _: ()  # the files of an export that is split
