"""The plots that apply to a study, as figures that need no pyplot."""

import itertools
import math
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from nextbest import Study
from nextbest.advice.checks import Checks
from nextbest.advice.decision import Worthwhile
from nextbest.advice.naming import BY_ID, Naming
from nextbest.plot import outcomes
from nextbest.plot.checks import interaction, residuals
from nextbest.plot.limits import window
from nextbest.plot.mixtures import smooth_mixtures
from nextbest.plot.models import calibration, draw_bars, ranking
from nextbest.plot.outcomes import Setting
from nextbest.plot.results import curves, pareto, progress, spending, vector
from nextbest.plot.slices import LINE_POINTS, PLANE_POINTS, Section, draw_line, draw_planes
from nextbest.plot.style import SIZE, canvas, within_bounds
from nextbest.plot.triangle import triangle

# A model of fewer results than this shows only its prior.
FEWEST_RESULTS = 3
# A page stays readable, and quick, with plots of at most this many outcomes.
MOST_OUTCOMES = 4
# Each outcome is shown along at most this many parameters.
MOST_SLICES = 12
SLICES_IN_A_ROW = 4
# Only the strongest of an outcome's interactions are drawn.
MOST_INTERACTIONS = 2
WIDE = 2 * SIZE[0]
# The height of a row of slices.
ROW_INCHES = 3.0
# The width of a column of a legend.
LEGEND_INCHES = 1.6
# The margin of a figure, in heights of a letter.
PAD = 0.5
SVG_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "nextbest"}
FONT_WARNINGS = "Glyph .* missing from font|Matplotlib currently does not support"

_RENDERING = threading.Lock()  # matplotlib's settings are global


@dataclass(frozen=True)
class Plot:
    """One plot of a report. Call it to get a new Figure.

    Its `title` and `caption` are plain text. A `wide` one is twice as wide as the others.
    """

    title: str
    caption: str
    draw: Callable[[Figure], object] = field(repr=False)
    wide: bool = False

    def __call__(self) -> Figure:
        figure = Figure((WIDE, SIZE[1]) if self.wide else SIZE, layout="none")  # type: ignore[arg-type]
        self.draw(figure)
        with _rendering():
            _lay_out(figure)
        return figure

    def svg(self) -> bytes:
        """The figure with its text left as text, so that a browser can draw it in any script."""
        figure, image = self(), BytesIO()
        with _rendering():
            figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        return image.getvalue()


@contextmanager
def _rendering() -> Iterator[None]:
    with _RENDERING, rc_context(SVG_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", FONT_WARNINGS)
        yield


def _lay_out(figure: Figure) -> None:
    """In one pass. A figure that keeps a layout engine is measured twice, and drawn twice when saved."""
    TightLayoutEngine(pad=PAD, h_pad=3 * PAD, w_pad=3 * PAD, rect=None).execute(figure)  # type: ignore[arg-type]
    for legend in figure.legends:
        figure.subplots_adjust(top=legend.get_window_extent().y0 / figure.bbox.height)


def figures(
    study: Study, fixed: Setting | None = None, naming: Naming = BY_ID, worthwhile: Worthwhile = None
) -> dict[str, Plot]:
    """The plots that apply to the study as it stands, under keys such as "progress" and "slices-2".

    Nothing is fitted or drawn until a plot is called. One whose model cannot give what it needs then
    raises a `NextbestError`. All keep to the context `fixed`, but for the checks of the model.
    `worthwhile` is as in `Study.decide`, whose window is drawn.
    """
    fixed = study.space.check(fixed or {}, partial=True)
    found = [
        *_of_results(study, fixed, naming),
        *_of_limits(study, fixed, worthwhile),
        *_of_models(study, fixed, naming),
    ]
    plots, counts = {}, Counter[str]()
    for kind, plot in sorted(found, key=lambda each: each[1].wide):  # so that two columns have no holes
        counts[kind] += 1
        plots[kind if counts[kind] == 1 else f"{kind}-{counts[kind]}"] = plot
    return plots


def of_checks(study: Study, checks: Mapping[str, Checks], fixed: Setting, naming: Naming) -> Iterator[Plot]:
    """For each outcome's `checks`, its residuals and its strongest interactions."""
    single = partial(_single, study, fixed)
    for name, found in checks.items():
        caption = "Each result less its prediction from the others. A trend or a step shows a drift."
        yield Plot(f"Residuals of {name}", caption, single(residuals, name, naming=naming))
        for each in found.interactions[:MOST_INTERACTIONS]:
            draw = single(interaction, each.first, each.second, name, levels=each.levels)
            caption = "With 90% ranges, and the other parameters at their recommended values."
            yield Plot(f"{each.first} and {each.second} interact in {name}", caption, draw)


def _of_results(study: Study, fixed: Setting, naming: Naming) -> Iterator[tuple[str, Plot]]:
    if not outcomes.done(study, fixed):
        return
    known, single = outcomes.shapes(study), partial(_single, study, fixed)
    objectives = [each.name for each in study.goal.objectives if each.name in known][:MOST_OUTCOMES]
    if study.comparisons:
        caption = "The options that the answers favour, each with the range of its utility."
        yield "ranking", Plot("Ranking", caption, single(ranking, naming=naming))
    for x, y in itertools.combinations(objectives[:3], 2):
        caption = f"No {naming.noun} beats one on the front in every objective."
        yield "pareto", Plot(f"Trade-off of {x} and {y}", caption, single(pareto, x, y, naming=naming))
    for name in objectives:
        caption = "Each result in order, and the best so far."
        yield "progress", Plot(f"Progress of {name}", caption, single(progress, name, naming=naming))
        if study.goal.steps or study.goal.cost or study.space.full_fidelity:
            caption = "Each result against the cost of all trials up to it."
            yield "spending", Plot(f"{name} for the cost", caption, single(spending, name))
    if study.goal.steps:
        yield "curves", Plot("Learning curves", "What each trial reported.", single(curves))


def _of_limits(study: Study, fixed: Setting, worthwhile: Worthwhile) -> Iterator[tuple[str, Plot]]:
    goal, names = study.goal, study.space.names
    always = (name for name, each in study.space.parameters.items() if each.when is None)
    held = {*fixed, *study.space.full_fidelity, *goal.across}
    has_plane = len({*always} - held) > 1 and not goal.preference
    if has_plane and goal.measured_margins(names) and len(outcomes.done(study)) >= FEWEST_RESULTS:
        caption = "The chance that a run meets every limit, with other parameters as recommended."
        yield (
            "window",
            Plot("Where the limits hold", caption, _single(study, fixed, window, worthwhile=worthwhile)),
        )


def _of_models(study: Study, fixed: Setting, naming: Naming) -> Iterator[tuple[str, Plot]]:
    goal, known = study.goal, outcomes.shapes(study)
    enough = study.comparisons if goal.preference else all(each.name in known for each in goal.objectives)
    if not enough or len(outcomes.done(study)) < FEWEST_RESULTS:
        return
    measured, single = study.cross_validate(fixed), partial(_single, study, fixed)
    wanted = {outcomes.UTILITY, *goal.stated_names, *goal.computed}
    names = [name for name in known if name in wanted or outcomes.varies(study, name)][:MOST_OUTCOMES]
    for name in names:
        if known[name]:
            caption = "Every result as a curve, and the one predicted for the recommended setting."
            yield "vector", Plot(f"Curves of {name}", caption, single(vector, name, naming=naming))
        if name in measured:
            caption = (
                "Each result of the whole study, predicted without it. A good model keeps to the diagonal."
            )
            yield "calibration", Plot(f"Check of the model of {name}", caption, single(calibration, name))
    anchor = cache(lambda: study.recommend(fixed).params)
    for name in names:
        if not known[name]:
            yield from _of_effects(study, name, fixed, anchor)


def _of_effects(
    study: Study, name: str, fixed: Setting, anchor: Callable[[], Setting]
) -> Iterator[tuple[str, Plot]]:
    shares = cache(partial(study.importance, name, fixed))
    free = [each for each in study.space.names if each not in fixed]
    # Advice is for the full fidelity, so a lower one has an effect to show, but no share.
    ranked = [each for each in free if each not in study.space.full_fidelity]
    always = [each for each in ranked if study.space.parameters[each].when is None]

    def bars(figure: Figure) -> None:
        draw_bars(canvas(figure.add_subplot()), name, shares())

    def slices(figure: Figure) -> None:
        leading = list(shares())[:MOST_SLICES] if len(free) > MOST_SLICES else free
        rows = math.ceil(len(leading) / SLICES_IN_A_ROW)
        columns = math.ceil(len(leading) / rows)
        figure.set_figheight(max(ROW_INCHES * rows, SIZE[1]))
        for index, parameter in enumerate(sorted(leading, key=free.index)):
            ax = figure.add_subplot(rows, columns, index + 1, sharey=figure.axes[0] if index else None)
            section = Section(study, [parameter], anchor(), LINE_POINTS // 2 + 1, fixed)
            draw_line(canvas(ax), name, section, 0.9, "Recommended")
            if index % columns:
                ax.set_ylabel("")
                ax.tick_params(labelleft=False)
        within_bounds(figure.axes[0], outcomes.limits(study, name))
        _shared_legend(figure)

    def planes(figure: Figure) -> None:
        pair = [each for each in shares() if each in always][:2]
        mean, std = map(canvas, figure.subplots(1, 2))
        section = Section(study, pair, anchor(), PLANE_POINTS, fixed)
        draw_planes({"mean": mean, "std": std}, name, section, "Recommended")
        _shared_legend(figure)

    if len(ranked) > 1:
        caption = "How much the prediction moves with each parameter. Any line shows how unsure that is."
        yield "importance", Plot(f"What matters to {name}", caption, bars)
    if free:
        caption = "The prediction as one parameter varies, with the others at their recommended values."
        yield "slices", Plot(f"Effects on {name}", caption, slices, wide=len(free) > 1)
    if any(len({*each.names} - {*fixed}) > 2 for each in smooth_mixtures(study.space)):
        caption = "The prediction over the three largest parts of the recommended blend."
        yield "triangle", Plot(f"Blends for {name}", caption, _single(study, fixed, triangle, outcome=name))
    if len(always) > 1:
        caption = "The prediction over the two parameters that matter most, and its uncertainty."
        yield "surface", Plot(f"Map of {name}", caption, planes, wide=True)


def _single(
    study: Study, fixed: Setting, plot: Callable[..., Axes], *names: str, **keywords: object
) -> Callable[[Figure], Axes]:
    """A function that fills a figure with one of the public plots."""
    return lambda figure: plot(study, *names, fixed=fixed, **keywords, ax=figure.add_subplot())


def _shared_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    columns = int(figure.get_figwidth() / LEGEND_INCHES)
    figure.legend(
        entries.values(),
        entries,
        loc="upper right",
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.3,
    )
