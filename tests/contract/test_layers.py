from pathlib import Path

import pytest

from evaluator.contract.document import read_cells
from tests.support.paths import ROOT


def write(text, name="sweep.toml", parent=ROOT / "contracts/baseline.toml"):
    Path(name).write_text(f"extends = '{parent}'\n{text}")
    return Path(name)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("table", "key", "switch"),
    [
        ("prompt", "system", "chat_template = true"),
        ("generation", "temperature", "do_sample = true"),
        ("model", "revision", 'id = "other/model"'),
    ],
)
def test_no_axis_drops_a_key_of_another(table, key, switch, step):
    axes = [f'[sweep.a.x]\n{table}.{key} = "kept"\n', f"[sweep.b.y]\n{table}.{switch}\n"]
    [cell] = read_cells(write("".join(axes[::step])))
    assert cell.values[table][key] == "kept"


def test_a_variant_that_is_given_another_model_loses_its_revision():
    parent = write('[sweep.model.tuned]\nmodel = { id = "a/b", revision = "1" }', "parent.toml")
    [cell] = read_cells(write('[sweep.model.tuned]\nmodel.id = "c/d"', parent=parent))
    assert cell.values["model"] == {"id": "c/d", "dtype": "bfloat16"}
