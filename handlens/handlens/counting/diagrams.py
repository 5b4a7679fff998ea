"""The ternary diagrams that a count's categories allow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from handlens.core.arrays import Floats
from handlens.core.rock_results import Count, Share
from handlens.counting.categories import Categories, is_sandstone
from handlens.counting.estimation import ShareEstimate
from handlens.counting.grain_types import CHERT, find_grain_type
from handlens.counting.naming import build_pole_weights

if TYPE_CHECKING:
    from handlens.reports.ternary import TernaryDiagram

QFL, QAP = "QFL", "QAP"
Corners = Mapping[str, Floats]  # each corner's weight for each category: top, left, right


class Ternary(NamedTuple):
    shares: list[Share]  # of the corners
    draws: Floats  # (draws, 3)

    @property
    def name(self) -> str:
        return "".join(share.mineral for share in self.shares)

    @property
    def diagram(self) -> "TernaryDiagram":
        from handlens.reports.ternary_diagrams import DIAGRAMS

        return DIAGRAMS["garzanti" if self.name == QFL else self.name.lower()]


def list_sandstone_corners(categories: Categories) -> list[Corners]:
    """Return QFL, then those of Dickinson's diagrams whose categories exist by name."""
    if not is_sandstone(categories):
        return []
    quartz, feldspar, lithic = build_pole_weights(categories).T
    types = [find_grain_type(category.name) if category.pole else "" for category in categories]
    qm, qp, p, k, lv, ls = (np.isin(types, symbols) * 1.0 for symbols in ("Qm", ["Qp", CHERT], "P", "K", "Lv", "Ls"))
    diagrams: list[Corners] = [{"Q": quartz, "F": feldspar, "L": lithic}]
    if qm.any() and qp.any():
        total_quartz = np.maximum(quartz, qp)  # Qp includes chert, and either may be mapped to L.
        diagrams.append({"Qt": total_quartz, "F": feldspar, "L": lithic * (1 - qp)})
        diagrams.append({"Qm": qm, "F": feldspar, "Lt": np.maximum(lithic, total_quartz - qm)})
    diagrams += [{"Qp": qp, "Lv": lv, "Ls": ls}, {"Qm": qm, "P": p, "K": k}]
    return [corners for corners in diagrams if all(weights.any() for weights in corners.values())]


def compute_shares(corners: Corners, estimate: ShareEstimate) -> Ternary:
    """Return the sub-composition of `corners`, which may be any number, in percent with 95% intervals."""
    weights = np.column_stack(list(corners.values()))
    percents, draws = (_compute_percentages(values @ weights) for values in (estimate.shares, estimate.draws))
    low, high = np.percentile(draws, [2.5, 97.5], axis=0)
    rows = np.column_stack([percents, np.minimum(low, percents), np.maximum(high, percents)]).round(1).tolist()
    return Ternary([Share(name, *row) for name, row in zip(corners, rows, strict=True)], draws)


def render_svg(ternary: Ternary, count: Count) -> bytes:
    from handlens.reports.ternary import TernaryPoint
    from handlens.reports.ternary_svg import draw_ternary

    point = TernaryPoint([share.percent for share in ternary.shares], draws=ternary.draws)
    notes = [
        ", ".join(map(format_share, ternary.shares)) + ".",
        f"{count.checked_count:,} of {count.point_count:,} points checked. Intervals and the shaded region are 95%.",
    ]
    return draw_ternary(ternary.diagram, [point], notes).encode()


def format_share(share: Share) -> str:
    return f"{share.mineral} {share.percent:.0f} ({share.low:.0f}–{share.high:.0f})"


def _compute_percentages(amounts: Floats) -> Floats:
    return np.asarray(100 * amounts / np.maximum(amounts.sum(axis=-1, keepdims=True), 1e-12), float)
