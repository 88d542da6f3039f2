"""Train on growing shares of the data, to see whether more labels would help."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import is_rank_zero
from ner.storage import as_json_line

SHARES = [0.125, 0.25, 0.5, 1.0]


def add_flags(parser: ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument(
        "--shares", nargs="+", type=float, default=SHARES, metavar="S", help="default: 0.125 0.25 0.5 1"
    )
    flags.add_plot_flag(parser, "curve.png")


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.config.loading import parse_overrides
    from ner.labelling.curve import check_cells, curve_point, format_curve, plot_curve
    from ner.runs.folder import default_folder
    from ner.runs.sweep import plan_cells

    out = Path(options.out or f"{default_folder(options.config)}-curve")
    plot = flags.plot_from(options, out / "curve.png")
    overrides = parse_overrides(options.set)
    axis = [{"data.train_fraction": share} for share in sorted(options.shares)]
    cells = plan_cells(lambda values: tasks.read_config(options.config, overrides | values), [axis], [], out)
    check_cells(cells)
    tasks.train_cells(cells)
    if not is_rank_zero():
        return
    points = [curve_point(cell.folder.read_results()) for cell in cells]
    if plot:
        plot_curve(points, plot)
    print("\n".join(map(as_json_line, points)) if options.json else format_curve(points))
