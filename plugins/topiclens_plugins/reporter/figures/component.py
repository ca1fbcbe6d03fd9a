"""The `figures` reporter: writes publication figures."""

from typing import TYPE_CHECKING, Literal

import attrs

from topiclens import OutputFolder, Result, TopiclensError, View
from topiclens.toolkit import at_least
from topiclens_plugins.reporter.common.formatter import ReportFormatter

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE_NAMES = ("differences", "importances", "clouds")
_MAX_PANELS = 6


@attrs.frozen(kw_only=True)
class Figures:
    """`differences` (for one model, `importances`) and `clouds`, the paper's Figure 2.

    Each has a panel for each label and pair of models, up to the six most relevant.
    A run with no attribution has no figures.
    """

    formats: tuple[Literal["svg", "pdf", "png"], ...] = attrs.field(
        default=("svg", "pdf", "png"), metadata={"help": "the file formats to write"}
    )
    top: int = attrs.field(
        default=12, validator=at_least(1), metadata={"help": "topics in each plot"}
    )
    font: str | None = attrs.field(
        default=None, metadata={"help": "a font family; by default one that has the words' script"}
    )

    @property
    def files(self) -> list[str]:
        return [f"{name}.{extension}" for name in _FIGURE_NAMES for extension in self.formats]

    def report(self, result: Result, folder: OutputFolder) -> None:
        from topiclens_plugins.reporter.figures import drawing

        if not result.sections:
            return
        formatter = ReportFormatter(result)
        views = _select_views(formatter)
        bar_chart_name = "differences" if len(result.models) > 1 else "importances"
        with drawing.use_style(result, self.font):
            figures = {
                bar_chart_name: drawing.draw_bar_chart(formatter, views, self.top),
                "clouds": drawing.draw_word_clouds(formatter, views),
            }
            for extension in self.formats:
                for name, figure in figures.items():
                    with folder.create(f"{name}.{extension}") as path:
                        drawing.save_figure(figure, path)

    def plot(self, result: Result, label: int | None) -> Figure:
        """Return the bar chart of `result` for `Result.plot`, for `label` or the top views."""
        from topiclens_plugins.reporter.figures import drawing

        if not result.sections:
            raise TopiclensError("A run with no attribution has no topics to plot.")
        formatter = ReportFormatter(result)
        views = _select_views(formatter)
        if label is not None:
            views = [
                View(result, label, pair_findings.pair)
                for pair_findings in formatter.findings_by_pair[:_MAX_PANELS]
            ]
        with drawing.use_style(result, self.font):
            return drawing.draw_bar_chart(formatter, views, self.top)


def _select_views(formatter: ReportFormatter) -> list[View]:
    return [view for view in formatter.views if not view.section][:_MAX_PANELS]
