"""Notebook cell ordering: files, the model, decoding, the metric, and both ways to train."""

import csv
import itertools
import json
import random
import shutil
from functools import partial

import nbformat
import numpy as np
import pytest
import torch
from helpers import TINY_TRAINING, losses, torchrun
from safetensors.torch import load_file, save_file

import ner
from benchmarks.host import random_cells
from ner import cpu
from ner.data.source import Source
from ner.messages import UserError
from ner.ordering import cells as cell_encoding
from ner.ordering.batch import NotebookBatch, collate_notebooks
from ner.ordering.clues import Clues, clues_of
from ner.ordering.decoding import decode
from ner.ordering.ensemble import Ensemble
from ner.ordering.examples import with_repeats
from ner.ordering.folders import read_collection, take_fold
from ner.ordering.hints import Hints, hints_of
from ner.ordering.kaggle import as_csv
from ner.ordering.kendall import inversions, score_orders
from ner.ordering.model import Decoders, Outputs, implied, ordering_loss
from ner.ordering.notebook import Notebook, parse_notebook
from ner.ordering.orderer import Orderer

TOPICS = ["Oslo", "London", "Paris", "Ada", "the", "of", "and", "in"]


def notebook(*sources):
    """A source that starts with # is markdown."""
    cells = [
        (nbformat.v4.new_markdown_cell if each[:1] == "#" else nbformat.v4.new_code_cell)(each) for each in sources
    ]
    return json.loads(json.dumps(nbformat.v4.new_notebook(cells=cells)))


def lesson(seed):
    topics = random.Random(seed).sample(TOPICS, 3 + seed % 4)
    return notebook("# A title", *(text for topic in topics for text in (f"# {topic} {topic}", f"{topic} {topic} ( )")))


def texts(content):
    return [cell["source"] for cell in content["cells"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("notebooks")
    for seed in range(100):
        path = root / ("train" if seed < 90 else "test") / f"repository-{seed % 10}" / f"{seed}.ipynb"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(lesson(seed)))
    return root


def settings(folder, encoder, train=None, **ordering):
    config = {"task": "ordering", "encoder": {"name": str(encoder), "dropout": 0}, "data": {"train": str(folder)}}
    return config | {"train": TINY_TRAINING | (train or {}), "ordering": {"layers": 1, "dropout": 0} | ordering}


@pytest.fixture(scope="module")
def run(folder, checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("ordering") / "run"
    ner.train(
        settings(folder, checkpoint(), {"steps": 200, "eval_every": 200, "log_every": 50}, matcher=True, reviser=True),
        out,
    )
    return out


def test_decoding_against_brute_force():
    generator = np.random.default_rng(0)
    for _ in range(50):
        chances = generator.dirichlet(np.full(4, 0.5), size=3)  # of each cell's true gap
        ranks = generator.permutation(3)
        tables = (np.cumsum(chances, axis=1) - chances, chances, (ranks[:, None] < ranks).astype(float))
        best = min(
            itertools.product(range(4), repeat=3),
            key=lambda gaps, chances=chances: (chances * abs(np.array(gaps)[:, None] - np.arange(4))).sum(),
        )
        for decoding, gaps in (("expected", best), ("argmax", chances.argmax(axis=1))):
            assert decode(tables, decoding) == [[c for c in np.argsort(ranks) if gaps[c] == gap] for gap in range(4)]


def test_an_ensemble_follows_its_heavier_member(monkeypatch):
    def tables(gap, cells):  # a member is the gap that it is sure of
        return [np.array([[0.0, 1 - gap]]), np.eye(2)[[gap]], np.zeros((1, 1))]

    monkeypatch.setattr(Orderer, "tables", tables)
    content = parse_notebook(notebook("# title", "code"), "", "")
    cells = [cell_encoding.Cells(None, None, None, None, 0)] * 2
    assert Ensemble([0, 1], [3, 1])._order_one(content, cells).expected == [0, 1]
    assert Ensemble([0, 1], [1, 3])._order_one(content, cells).expected == [1, 0]


def test_tau_is_pooled_over_all_cells():
    order = random.Random(0).sample(range(30), 30)
    assert inversions(order) == sum(a > b for a, b in itertools.combinations(order, 2))
    english, other = notebook("# the plot of it", "a", "b", "c", ""), notebook("# 这是图", "a")
    scores = score_orders([parse_notebook(each, "", "") for each in (english, other)], [[1, 0, 4, 2, 3], [1, 0]])
    assert scores["kendall_tau"] == pytest.approx(1 - 4 * 2 / (12 + 2))
    assert (scores["english"]["kendall_tau"], scores["other"]["kendall_tau"]) == pytest.approx((2 / 3, -1))


@pytest.mark.parametrize("matcher, reviser", [(False, False), (True, False), (False, True), (True, True)])
def test_notebooks_in_a_batch_do_not_see_each_other_and_markdown_has_no_position(matcher, reviser):
    torch.manual_seed(0)
    decoders, code, markdown = Decoders(8, 12, 2, 0.0, matcher, reviser), torch.randn(5, 8), torch.randn(6, 12)
    for name, weight in decoders.named_parameters():  # many start at zero, which would hide a leak
        torch.nn.init.normal_(weight, std=0.005 if name.startswith(("matcher", "reviser")) else 0.3)
    notebooks = [random_cells(*sizes) for sizes in ((2, 3), (1, 0), (3, 2))]
    together = decoders(collate_notebooks(code, markdown, notebooks))
    assert all(table.isfinite().all() for table in together)
    parts = zip(code.split([3, 0, 2]), markdown.split([2, 1, 3]), notebooks, strict=True)
    for index, (own_code, own_markdown, cells) in enumerate(parts):
        shared, among, forms, code_forms = cells.clues
        clues = Clues(shared.flip(0), among.flip(0, 1), forms.flip(0), code_forms)
        with_code, resemblances, orders, forms, code_forms = cells.hints
        hints = Hints(with_code.flip(0), resemblances.flip(0, 1), orders.flip(0, 1), forms.flip(0), code_forms)
        turned = cells._replace(clues=clues, hints=hints)
        alone = decoders(collate_notebooks(own_code, own_markdown.flip(0), [turned]))
        expected = alone.before[0].flip(0), alone.inside[0].flip(0), alone.precedes[0].flip(0, 1)
        for padded, table in zip(together, expected, strict=True):
            assert torch.allclose(padded[index, : len(table), : table.shape[1]], table, atol=1e-3)


@pytest.mark.parametrize(
    "first, second, expected",
    [
        ("## Step 2: load", "## Step 10: plot", [1, 0, 0]),
        ("## <a id='b'></a>1.9 Load", "## <a id='a'></a>1.10 Plot", [1, 0, 0]),
        ("## 二、读取", "## 三、画图", [1, 0, 0]),
        ("# 2 Load", "## 2.1 Plot", [0, 1, 0]),
        ("## Exercise 1", "## Figure 2", [0, 0, 0]),
        ("## Zebras", "## Apples", [0, 0, 1]),
    ],
)
def test_numbers_and_a_table_of_contents_hint_at_the_order(first, second, expected):
    contents = "# Contents\n- [Zebras](#z)\n- [Mangoes](#m)\n- [Apples](#a)"
    parsed = parse_notebook(notebook(contents, "## Mangoes", first, second, "code"), "", "")
    row, column = map(parsed.markdown.index, (2, 3))
    orders = hints_of(parsed).orders
    assert orders[row, column].tolist() == expected
    assert torch.equal(orders, -orders.transpose(0, 1))


def test_clues_weigh_words_by_their_rarity_and_favour_early_uses():
    clues = clues_of(
        parse_notebook(notebook("# 用csv读取 all:", "# all 读取", "all(csv)", "all(csv, x1)", "all(x1)"), "", "")
    )
    csv, pair = np.log(5 / 3), np.log(5 / 2)  # x1 counts twice, as a name and as a number; `all` is in every cell
    own = csv / np.hypot(csv, pair)
    assert not clues.shared[0].any() and clues.among[0, 1].item() == pytest.approx(pair / np.hypot(csv, pair))
    expected = [
        [own, own],
        [own * csv / np.hypot(csv, 2**0.5 * pair), own * csv / np.hypot(csv, 8**0.5 * pair)],
        [0, 0],
    ]
    assert clues.shared[1].numpy() == pytest.approx(np.array(expected), abs=1e-6)
    assert clues.markdown_forms[:, 2:].tolist() == [[1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0]]


def test_a_distribution_over_gaps_implies_the_first_two_tables():
    before, inside = implied(torch.tensor([[0.2, 0.5, 0.3]]).log())
    assert before[0].sigmoid().tolist() == pytest.approx([0, 0.2, 0.7], abs=2e-3)
    assert inside[0].sigmoid().tolist() == pytest.approx([0.2, 0.5, 0.3], abs=2e-3)


def test_a_run_that_cannot_take_earlier_decoders_says_what_they_need(run, folder, tmp_path, capsys):
    ner.train(settings(folder, run, {"steps": 1}), tmp_path / "without")
    assert "need ordering.layers=1, ordering.matcher=true, ordering.reviser=true" in capsys.readouterr().err
    ner.train(settings(folder, run, {"steps": 1}, matcher=True, reviser=True, cached=False), tmp_path / "with")
    assert "decoders: going on from" in capsys.readouterr().err


def test_the_loss_is_the_mean_plus_shares_of_the_largest_and_the_sum():
    def sure(*rows):
        """Returns the logits of one notebook, with a row and a column of padding that is surely wrong."""
        return torch.nn.functional.pad(60.0 * torch.tensor([rows]) - 30, (0, 1, 0, 1), value=9)

    is_real = torch.tensor([[True, True, False]])
    batch = NotebookBatch(None, None, None, None, None, is_markdown=is_real, is_gap=is_real)
    loss = partial(ordering_loss, gaps=torch.tensor([[1, 0, 0]]), ranks=torch.tensor([[2, 0, 0]]), batch=batch)
    outputs = Outputs(sure([0, 0], [0, 1]), sure([0, 1], [1, 0]), sure([1, 0], [1, 1]))
    assert loss(outputs, max_weight=0.02, sum_weight=0.1) < 1e-6
    wrong = outputs._replace(before=sure([0, 1], [0, 1]))
    assert loss(wrong, max_weight=0.02, sum_weight=0.1).item() == pytest.approx(30 * (1 / 4 + 0.02 + 0.1))


def test_large_notebooks_come_more_often_and_folds_keep_groups_whole():
    sized = [parse_notebook(notebook(*["a"] * size), "", "") for size in (1, 4, 12)]
    assert with_repeats(sized, 1) == [0, 1, 2, 2, 2] and with_repeats(sized, 0) == [0, 1, 2]
    notebooks = [Notebook(str(number), [], str(number % 7)) for number in range(40)]
    folds = [take_fold(notebooks, 3, fold, seed=0) for fold in range(3)]
    assert sorted(int(each.name) for _, held in folds for each in held) == list(range(40))
    assert all({each.group for each in kept}.isdisjoint(each.group for each in held) for kept, held in folds)


def test_it_learns_and_evaluate_agrees(run, cli):
    (report,) = json.loads((run / "results.json").read_text())["test"].values()
    assert report["kendall_tau"] > 0.85 and report["notebooks"] == 10 and report["cut_cells"] == 0
    assert json.loads(cli("evaluate", "--ckpt", run, "--json", "--precision", "fp32").out) == report
    assert f"{report['kendall_tau']:.4f}" in cli("evaluate", "--ckpt", run, "--ensemble", run, "--weights", "3,1").out


def test_an_ensemble_encodes_each_cell_once_for_each_different_encoder(run, folder, cli, monkeypatch, tmp_path):
    changed = shutil.copytree(run / "best", tmp_path / "changed")
    weights = load_file(changed / "model.safetensors")
    save_file({name: weight * 1.01 for name, weight in weights.items()}, changed / "model.safetensors")
    encoded = []
    vectors = Orderer.vectors
    monkeypatch.setattr(Orderer, "vectors", lambda *arguments: encoded.extend(arguments[2]) or vectors(*arguments))

    def order(*others):
        encoded.clear()
        flags = [part for other in others for part in ("--ensemble", other)]
        cli("order", "--ckpt", run, *flags, folder / "test", "--out", tmp_path / f"{len(others)}.csv")
        return len(encoded)

    alone = order()
    assert alone > 0
    assert order(run, run) == alone
    assert (tmp_path / "2.csv").read_text() == (tmp_path / "0.csv").read_text()
    assert order(changed, run, changed) == 2 * alone


def test_compare_takes_runs_and_csv_files(run, folder, trained, cli, write, tmp_path):
    (report,) = json.loads((run / "results.json").read_text())["test"].values()
    notebooks = read_collection(Source(str(folder)), "test").notebooks
    backwards = write(as_csv(notebooks, [range(len(each.cells))[::-1] for each in notebooks]), "backwards.csv")
    result = json.loads(cli("compare", backwards, run, "--json").out)
    assert (result["a"]["kendall_tau"], result["b"]["kendall_tau"]) == (-1, report["kendall_tau"])
    assert result["interval"] == pytest.approx([bound + 1 for bound in report["interval"]])
    assert "A is better" in cli("compare", run, backwards).out

    cli("order", "--ckpt", run, folder / "test", "--out", tmp_path / "own.csv")
    same = json.loads(cli("compare", tmp_path / "own.csv", run, "--gold", folder / "test", "--json").out)
    assert same["interval"] == [0, 0] and same["p_value"] == 1
    short = write("".join(backwards.read_text().splitlines(keepends=True)[:-1]), "short.csv")
    assert "no row of" in cli("compare", short, run, status=2).err
    assert "--gold" in cli("compare", backwards, backwards, status=2).err
    assert "holds no orders" in cli("compare", backwards, trained / "results.json", status=2).err


@pytest.mark.parametrize("ids", [["a", "a"], ["1", None], ["a b", "c"], ["", "c"]])
def test_ids_that_would_not_single_a_cell_out_give_way_to_places(ids):
    cells = [{"cell_type": "code", "source": "x"} | ({} if id is None else {"id": id}) for id in ids]
    assert as_csv([parse_notebook({"cells": cells}, "name", "")], [[1, 0]]) == "id,cell_order\nname,1 0\n"


def test_the_order_of_the_markdown_cannot_leak(run):
    orderer, content = ner.load(run), lesson(3)
    content["cells"] += notebook("# same", "# same", "# other")["cells"]
    expected = orderer.order(content)
    for seed in range(5):
        markdown = [cell for cell in content["cells"] if cell["cell_type"] == "markdown"]
        cells = [cell for cell in content["cells"] if cell["cell_type"] == "code"]
        for cell in random.Random(seed).sample(markdown, len(markdown)):
            cells.insert(random.Random(cell["source"] + str(seed)).randrange(len(cells) + 1), cell)
        assert orderer.order(content | {"cells": cells}) == expected
    twins = [parse_notebook({"cells": [{"cell_type": "markdown", "source": str(n)}] * 2}, "", "") for n in range(200)]
    assert 70 < sum(each.markdown == [0, 1] for each in twins) < 130


def test_order_keeps_everything_in_both_versions(run, cli, write, tmp_path):
    new = nbformat.from_dict(lesson(1))
    new.metadata["kept"] = new.cells[1].metadata["kept"] = "é🙂"
    new.cells[2].outputs = [nbformat.v4.new_output("stream", text="printed")]
    new.cells += [nbformat.v4.new_raw_cell("raw"), nbformat.v4.new_markdown_cell(""), nbformat.v4.new_code_cell("")]
    new.cells.append(nbformat.v4.new_code_cell(f"open({str(tmp_path / 'ran')!r}, 'w') " + "word " * 5000))
    for version in (4, 3):
        source = write(nbformat.writes(new, version), "in.ipynb")
        assert "start of 1 long" in cli("order", "--ckpt", run, source, "--out", tmp_path / "out.ipynb").err
        given, found = (json.loads(path.read_text()) for path in (source, tmp_path / "out.ipynb"))
        nbformat.validate(nbformat.from_dict(found))
        before, after = (each.get("worksheets", [each])[0].pop("cells") for each in (given, found))
        assert given == found and sorted(map(json.dumps, before)) == sorted(map(json.dumps, after))
        fixed = [[cell for cell in cells if cell["cell_type"] in ("code", "raw")] for cells in (before, after)]
        assert fixed[0] == fixed[1] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("sources", [[], ["b", "a"], ["# b", "# a"], ["# only"]])
def test_notebooks_without_code_or_markdown(run, sources):
    assert sorted(texts(ner.load(run).order(notebook(*sources)))) == sorted(sources)


def test_kaggle_s_layout(run, cli, write, tmp_path):
    for name in ("train/one", "train/two", "test/three"):
        kinds = {"c1": "code", "c2": "code", "m2": "markdown", "m1": "markdown"}
        write(
            json.dumps({"cell_type": kinds, "source": dict(zip(kinds, ["Oslo", "Ada", "", "# Oslo"], strict=True))}),
            f"{name}.json",
        )
    write("id,cell_order\r\none,m1 c1 m2 c2\r\ntwo,c1 c2 m1 m2\r\n", "train_orders.csv")
    write("ID; ancestor_id; parent_id\none; a;\ntwo; a; one\n", "train_ancestors.csv")
    one, two = read_collection(Source(str(tmp_path)), "train").notebooks
    assert [cell.id for cell in one.cells] == ["m1", "c1", "m2", "c2"] and one.group == two.group == "a"
    cli("order", "--ckpt", run, tmp_path / "test", "--out", tmp_path / "submission.csv")
    (row,) = csv.DictReader((tmp_path / "submission.csv").read_text().splitlines())
    assert row["id"] == "three" and sorted(row["cell_order"].split()) == sorted(kinds)
    cli("order", "--ckpt", run, tmp_path / "train", "--out", tmp_path / "ordered")
    nbformat.validate(nbformat.read(tmp_path / "ordered/two.ipynb", 4))
    write("id,cell_order\none,m1 c1 m2 c2\ntwo,c1 c2 m1\n", "train_orders.csv")
    with pytest.raises(UserError, match="two.json: train_orders.csv lists other cells"):
        read_collection(Source(str(tmp_path)), "train")
    assert read_collection(Source(str(tmp_path), skip_bad_rows=True), "train").skipped_rows == 1


def test_no_notebook_in_a_folder_is_passed_over(run, write, tmp_path):
    for name in ("all/training/a", "all/plots/a", "all/plots/.ipynb_checkpoints/a", "elsewhere/b"):
        write(json.dumps(lesson(0)), f"{name}.ipynb")
    (tmp_path / "all/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "all/plots/loop").symlink_to(tmp_path / "all")
    found = read_collection(Source(str(tmp_path / "all")), "train").notebooks
    assert [each.name for each in found] == ["linked/b", "plots/a", "training/a"]
    assert nbformat.writes(ner.load(run).order(nbformat.read(tmp_path / "elsewhere/b.ipynb", 4)))


def test_chunks_and_recomputation_change_neither_vectors_nor_gradients(run, monkeypatch):
    encoder = ner.load(run).encoders[0].encoder.eval()
    cells, results = [[0, *range(5, 5 + size), 2] for size in (3, 20, 1, 9, 20)], []
    for tokens in (10_000, 24):
        monkeypatch.setattr(cpu, "BATCH_TOKENS", tokens)
        vectors = cell_encoding.encode_cells(encoder, cells, torch.device("cpu"))
        results.append([vectors, *torch.autograd.grad((vectors**3).sum(), encoder.layers[0].up.weight)])
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(*results, strict=True))


def test_end_to_end_with_two_encoders_then_cached_from_that_run(folder, checkpoint, tmp_path, monkeypatch):
    def second_weights(name):
        return load_file(tmp_path / name / "best/markdown/model.safetensors")[
            "roberta.encoder.layer.0.output.dense.weight"
        ]

    two = {"markdown_encoder": str(checkpoint("xlm-roberta")), "cached": False}
    config = json.dumps(settings(folder, checkpoint("roberta"), {"steps": 4, "batch_size": 3}, **two))
    (tmp_path / "config.yaml").write_text(config)
    torchrun(tmp_path / "config.yaml", tmp_path / "both")
    ner.train(json.loads(config), tmp_path / "whole")
    assert losses(tmp_path / "both") == pytest.approx(losses(tmp_path / "whole"), abs=1e-3)
    original = load_file(checkpoint("xlm-roberta") / "model.safetensors")["roberta.encoder.layer.0.output.dense.weight"]
    assert not torch.equal(second_weights("whole"), original)

    cached = settings(folder, tmp_path / "whole", cache=str(tmp_path / "cache"), folds=3)
    ner.train(cached, tmp_path / "first")
    assert torch.equal(second_weights("first"), second_weights("whole"))
    monkeypatch.setattr(Orderer, "vectors", None)  # another fold finds every vector in the cache
    cached["ordering"]["fold"] = 1
    assert ner.train(cached, tmp_path / "second")["dev"]["notebooks"] in (27, 36)


def test_mistakes(run, trained, cli, write, tmp_path):
    good = write(json.dumps(lesson(0)), "good.ipynb")
    for arguments, message in [
        (["order", "--ckpt", run, write("{", "a.ipynb")], "a.ipynb is not valid JSON"),
        (["order", "--ckpt", run, write('{"cells": [{"source": 3}]}', "b.ipynb")], "b.ipynb: expected a notebook"),
        (["order", "--ckpt", run, good, "--out", good], "also the input"),
        (["order", "--ckpt", run, good, "--weights", "1,2"], "for each of the 1"),
        (["order", "--ckpt", trained, good], "does not order notebooks"),
        (["predict", "--ckpt", run, good], "use `ner order`"),
        (["train", "--set", "task=ordering", "--out", tmp_path / "run"], "needs data.train"),
        (["train", "--set", "task=ordering", "ordering.fold=2"], "below ordering.folds"),
    ]:
        assert message in cli(*arguments, status=2).err
