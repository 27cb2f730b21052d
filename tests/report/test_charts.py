import re
from base64 import b64decode
from pathlib import Path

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
