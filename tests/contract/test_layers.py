from pathlib import Path

import pytest

from evaluator.contract.document import read_cells, resolve
from evaluator.errors import InputError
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


@pytest.mark.parametrize(
    ("key", "value", "axis"),
    [("data.file", "mine.jsonl", "data"), ("model.id", "c/d", "model"), ("generation.seed", 3, "seed")],
)
def test_an_override_cannot_make_the_names_of_cells_untrue(key, value, axis):
    path = write(
        """
        [sweep.data.validation]
        [sweep.data.aime24]
        data.benchmark = "aime24"
        generation.max_new_tokens = 99
        [sweep.model.base]
        [sweep.model.tuned]
        model = { id = "a/b", revision = "1" }
        [sweep.seed.usual]
        [sweep.seed.one]
        generation.seed = 1
        """
    )
    cell = read_cells(path)[0]
    assert resolve(cell, path, {"generation.max_new_tokens": 8}).generation.max_new_tokens == 8
    with pytest.raises(InputError, match=f"{key} replaces what the axis {axis} varies"):
        resolve(cell, path, {key: value})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[sweep.temperature.0.6]", "a name with a dot takes quotes"),
        ('[sweep.a."1.5"]\n[sweep.a.1]\n[sweep.b.0]\n[sweep.b."5.0"]', "2 cells would be named 1.5.0"),
    ],
)
def test_a_dot_that_confuses_the_names_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        read_cells(write(text))


def test_extending_a_file_of_an_unknown_user_is_refused():
    with pytest.raises(InputError, match="no such file"):
        read_cells(write("", parent="~no-such-user/base.toml"))
