import re
from base64 import b64decode
from pathlib import Path
from unittest import mock

from matplotlib.axes import Axes

from tests.support.project import cli, cli_json, write_jsonl


def chart_texts(title, *command):
    assert cli(*command, "--html", "page.html").exit_code == 0
    [image] = re.findall(f'<img alt="{title}[^"]*" src="[^,]*,([^"]*)"', Path("page.html").read_text("utf-8"))
    return re.findall(r">([^<>]*)</text>", b64decode(image).decode())


def test_the_grid_totals_the_subjects_that_it_has_no_room_for():
    rows = [{"id": n, "subject": f"s{n}", "level": 1, "answer": 1, "output": str(n % 2)} for n in range(26)]
    cli_json("score", write_jsonl(Path("many.jsonl"), rows))
    assert chart_texts("Right answers", "report", "many").count("13/26") == 2


def test_the_page_of_a_table_opens_on_its_figure_and_names_each_point_in_full():
    file = write_jsonl(Path("one.jsonl"), [{"answer": 1, "output": "1", "output_tokens": 5}])
    names = ["Qwen3-Math-30B-A3B-Instruct-a", "Qwen3-Math-30B-A3B-Instruct-b"]
    runs = [cli_json("score", file, "--name", name)["run"] for name in names]
    assert chart_texts("Accuracy against cost", "table", *runs)[-2:] == names
    page = Path("page.html").read_text("utf-8")
    assert page.index("<img") < page.index("<table>") < page.rindex("<img")


def test_long_names_that_differ_only_at_their_ends_get_labels_of_their_own():
    file = write_jsonl(Path("one.jsonl"), [{"answer": 1, "output": "1"}])
    ends = ["kl0.001", "kl0.01", "kl0.1"]
    names = [f"qwen3-0.6b-base-grpo-math-train-lr1e-6-batch128-{end}" for end in ends]
    runs = [cli_json("score", file, "--name", name)["run"] for name in names]
    assert [text.rpartition("-")[2] for text in chart_texts("Scores", "table", *runs) if "kl" in text] == ends


def test_a_weighted_votes_curve_ends_at_its_score():
    outputs = [r"\boxed{2}", r"\boxed{2}", r"\boxed{1}"]
    rewards = [[0.1, 0.2, 0.9], [0.5, 0.5, 0.1]]
    rows = [
        {"problem": f"P{n}", "answer": 1, "output": outputs, "rm": each} for n, each in enumerate(rewards)
    ]
    cli_json("score", write_jsonl(Path("rm.jsonl"), rows), "--score-field=rm")
    cli_json("rescore", "rm", "--set=strategy.kind=weighted_vote")
    with mock.patch.object(Axes, "plot", autospec=True, side_effect=Axes.plot) as plot:
        chart_texts("Accuracy against the number", "report", "rm")
    [curve] = [call.args for call in plot.call_args_list if call.kwargs.get("label") == "weighted_vote of k"]
    assert (curve[1][-1], curve[2][-1]) == (3, 0.5)
