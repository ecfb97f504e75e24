"""Bar charts of rows that have a peer. Each row has a scale of its own, since rows differ a hundredfold."""

from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.rows import amount

OURS, THEIRS = "#1f6fb2", "#a9b0b8"


def draw(rows, path):
    figure = Figure(figsize=(7.5, 0.85 * len(rows)), layout="constrained")
    for row, [axes] in zip(rows, figure.subplots(len(rows), squeeze=False), strict=True):
        figures = [median(row.ours), median(row.theirs)]
        bars = axes.barh([1, 0], figures, color=[OURS, THEIRS], height=0.8)
        axes.bar_label(bars, [amount(each, row.unit) for each in figures], padding=4, fontsize=9)
        better = "longer" if row.unit.endswith("/s") else "shorter"
        axes.set_title(f"{row.work.replace('`', '')} ({better} is better)", loc="left", fontsize=10, pad=3)
        axes.set_yticks([1, 0], ["ringid", row.peer.replace("`", "")], fontsize=9)
        axes.set(xlim=(0, 1.3 * max(figures)), xticks=[], frame_on=False)
        axes.tick_params(length=0)
    path.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ringid"}):
        figure.savefig(path, metadata={"Date": None})
