"""Run a config over seeds and a grid of settings, resuming where it stopped."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, counted, is_rank_zero
from ner.report.escaping import on_one_line
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--seeds", nargs="+", type=int, default=[], metavar="N", help="default: the config's seed")
    parser.add_argument(
        "--grid", nargs="+", action="extend", default=[], metavar="KEY=A,B", help="try every combination of these"
    )
    parser.add_argument(
        "--link",
        nargs="+",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="settings that change together, as one axis of the grid",
    )
    parser.add_argument("--index", type=int, metavar="N", help="run only this cell, counted from 0")
    parser.add_argument("--list", action="store_true", help="list the cells, and train nothing")
    parser.add_argument("--table", choices=["markdown", "csv", "latex"], default="markdown")
    flags.add_plot_flag(parser, "sweep.png")


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.config.loading import parse_overrides
    from ner.report.sweeps import plot_sweep, sweep_table
    from ner.runs.folder import default_folder
    from ner.runs.sweep import parse_axis, plan_cells, summarise_cells

    out = Path(options.out or f"{default_folder(options.config)}-sweep")
    overrides = parse_overrides(options.set)
    axes = [parse_axis(pairs) for pairs in options.link] + [parse_axis([pair]) for pair in options.grid]
    cells = plan_cells(lambda values: tasks.read_config(options.config, overrides | values), axes, options.seeds, out)
    if options.index is not None and not 0 <= options.index < len(cells):
        raise UserError(f"the sweep has {counted(len(cells), 'cell')}, so --index runs from 0 to {len(cells) - 1}")
    if options.list:
        for index, cell in enumerate(cells):
            row = {"index": index, "state": cell.state, "folder": str(cell.folder.path)}
            print(as_json_line(row) if options.json else "\t".join(on_one_line(str(value)) for value in row.values()))
        return

    plot = flags.plot_from(options, out / "sweep.png")
    tasks.train_cells(cells if options.index is None else [cells[options.index]])
    if not is_rank_zero():
        return
    rows = summarise_cells(cells, tasks.headlines)
    if plot and options.index is None:  # cells that run side by side would write it over each other
        plot_sweep(rows, plot)
    print("\n".join(map(as_json_line, rows)) if options.json else sweep_table(rows, options.table).rstrip("\n"))
