"""An outcome over three parts of a mixture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation

from nextbest import InvalidInput, Study
from nextbest.plot import outcomes
from nextbest.plot.mixtures import are_blends, smooth_mixtures
from nextbest.plot.outcomes import Setting
from nextbest.plot.slices import MOST_RESULTS, anchor_of
from nextbest.plot.style import DATA, STAR, canvas, dots, few_ticks, legend, plain
from nextbest.support.formatting import format_roughly

# Each side is cut into this many pieces.
DIVISIONS = 48
CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])


def triangle(
    study: Study,
    parts: Sequence[str] = (),
    outcome: str | None = None,
    *,
    at: Setting | None = None,
    fixed: Setting | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An outcome over three `parts` of a mixture, by default the largest. The rest are as in `slice_1d`.

    Results are drawn by their ratios of those three. What is not allowed is left blank.
    """
    name, anchor = outcomes.scalar(study, outcome), anchor_of(study, at, fixed)
    space = outcomes.constrained_space(study)
    mixtures = [each for each in smooth_mixtures(space) if len(each.names) > 2 and {*parts} <= {*each.names}]
    if not mixtures or (parts and not len({*parts}) == len(parts) == len(CORNERS)):
        raise InvalidInput(
            f"A triangle needs three parts of one Mixture of Real parameters, not {list(parts)}."
        )
    parts = parts or sorted(mixtures[0].names, key=lambda part: (part in (fixed or {}), -anchor[part]))[:3]
    total = sum(anchor[part] for part in parts)
    steps = np.array(
        [(i, j, DIVISIONS - i - j) for i in range(DIVISIONS + 1) for j in range(DIVISIONS + 1 - i)]
    )
    settings = [anchor | dict(zip(parts, row, strict=True)) for row in (total * steps / DIVISIONS).tolist()]
    allowed, values = are_blends(space, mixtures[0], settings), np.zeros(len(settings))
    mesh = Triangulation(*(steps / DIVISIONS @ CORNERS).T)
    mesh.set_mask(~allowed[mesh.triangles].all(axis=1))
    if not (total and len(mesh.get_masked_triangles())):
        raise InvalidInput(
            f"Next to no blend of {list(parts)} is allowed. Name other parts, or use slice_1d."
        )
    values[allowed] = study.predict([settings[row] for row in np.flatnonzero(allowed)], fixed)[name].mean
    values[~allowed] = values[allowed].mean()

    ax = canvas(ax)
    ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.1, 0.95))
    ax.set_axis_off()
    image = ax.tripcolor(
        mesh, values, cmap=outcomes.colormap(study, name), shading="gouraud", rasterized=True
    )
    bar = ax.figure.colorbar(image, ax=ax, label=f"Predicted {plain(name, 26)}", ticks=few_ticks(), pad=0.03)
    bar.ax.tick_params(labelsize="small")
    ax.fill(*CORNERS.T, fill=False, edgecolor=DATA, linewidth=0.8)
    for part, (x, y) in zip(parts, CORNERS, strict=True):
        label = f"{plain(part, 18)} = {format_roughly(total)}"
        ax.text(
            x,
            y + (0.04 if y else -0.07),
            label,
            ha="center" if y else "right" if x else "left",
            fontsize="small",
        )
    tried = [each.params for each in outcomes.done(study, fixed)[-MOST_RESULTS:]]
    amounts = np.array([[each[part] for part in parts] for each in (anchor, *tried)])
    amounts = amounts[amounts.sum(axis=1) > 0]
    x, y = (amounts / amounts.sum(axis=1, keepdims=True) @ CORNERS).T
    dots(ax, x[1:], y[1:], "Tried", hollow=True)
    ax.plot(x[0], y[0], **STAR, label="Slice through" if at else "Recommended")
    legend(ax)
    return ax
