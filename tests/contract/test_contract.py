import shutil

import pytest

from evaluator.contract.document import load_contract, to_toml
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.overrides import parse_overrides
from evaluator.contract.schema import Prompt
from evaluator.errors import InputError
from evaluator.scoring.rules import Scoring
from tests.support.paths import BASE_MODEL, ROOT
from tests.support.project import assert_refused, cli, cli_json

BOXED = ROOT / "contracts/boxed_direct.toml"


def load(path=BOXED, *assignments):
    return load_contract(path, parse_overrides(assignments))


def test_the_reference_prompts_are_byte_exact():
    implicit = "Question:\n1+1?\n\nAnswer:\n"
    instruction = (
        "You are a helpful math assistant.\nSolve the problem. Show the necessary reasoning, then put only the "
        "final\nresult on the last line in exactly this form:\n\\boxed{ANSWER}\n\n"
    )
    assert load(ROOT / "contracts/implicit_direct.toml").prompt.render(" 1+1?\n") == implicit
    assert load().prompt.render("1+1?") == instruction + implicit
    assert load(ROOT / "contracts/baseline.toml").prompt == load().prompt


@pytest.mark.parametrize("problem", ["{problem}", "{0} {} {{x}} %s", r"\1 \g<0> \frac{1}{2}", "$HOME ${x}"])
def test_a_problem_is_rendered_literally(problem):
    assert Prompt(template="{a} {problem} \\n").render(problem) == "{a} " + problem + " \\n"


@pytest.mark.parametrize("name", ["implicit_direct", "plan_solution"])
def test_the_pair_differs_in_its_prompt_alone(name):
    other, boxed = load(ROOT / f"contracts/{name}.toml").model_dump(), load().model_dump()
    assert {key for key in boxed if boxed[key] != other[key]} == {"name", "prompt"}


def test_the_reference_settings():
    pair, baseline = load(), load(ROOT / "contracts/baseline.toml")
    assert (pair.data.subset, pair.generation.batch_size, pair.generation.max_new_tokens) == (64, 16, 256)
    assert (baseline.data.subset, baseline.generation.batch_size, baseline.generation.max_new_tokens) == (
        None,
        32,
        512,
    )
    assert baseline.model == pair.model
    assert pair.model.revision == "da87bfb608c14b7cf20ba1ce41287e8de496c0cd"


def test_released_hashes_never_change():
    assert generation_hash(load()) == "fe10083cc1a3e9fb1e3a40503cfde7293566c59e16a6b60025cf7a4796b72f5e"
    assert scoring_hash(Scoring(), 1) == "8ec163fdb59a28619ff13eaab09d600a350be744c9eb64e7525855b0a77c8e61"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("boxed_direct", "renamed").replace("[data]", "# note\n[data]").encode(),
        lambda text: text.replace("seed = 42\n", "").replace("stop = []", "stop = []\nseed = 42").encode(),
        lambda text: text.replace('batching = "fixed"', "").encode() + b'[strategy]\nkind = "single"',
    ],
)
def test_how_a_contract_is_saved_leaves_its_hash(tmp_path, resave):
    (tmp_path / "c.toml").write_bytes(resave(BOXED.read_text()))
    assert generation_hash(load(tmp_path / "c.toml")) == generation_hash(load())


@pytest.mark.parametrize(
    "assignment",
    [
        "generation.presence_penalty=1",
        "generation.thinking_budget=9",
        "prompt.prefill=So",
        "model.revision=" + "0" * 40,
        "model.dtype=float32",
        "prompt.template={problem}",
        "prompt.chat_template=true",
        "generation.engine=transformers",
        "generation.seed=1",
        "generation.max_new_tokens=255",
        "generation.batch_size=8",
        'generation.stop=["\\n"]',
    ],
)
def test_each_generation_key_changes_the_hash(assignment):
    assert generation_hash(load(BOXED, assignment)) != generation_hash(load())


@pytest.mark.parametrize(
    ("assignment", "changed"),
    [
        ("data.subset=3", "data_hash"),
        ("scoring.fallback=none", "scoring_hash"),
        ("generation.seed=7", "generation_hash"),
    ],
)
def test_a_key_changes_its_own_hash_only(project, assignment, changed):
    before = cli_json("check", "--contract", project.contract)
    after = cli_json("check", "--contract", project.contract, "--set", assignment)
    assert [key for key in before if key.endswith("_hash") and before[key] != after[key]] == [changed]


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("name=2024", "2024"),
        ("name=true", "true"),
        ('name="quoted"', "quoted"),
        ("model.revision=" + "1" * 40, "1" * 40),
        ("model.revision=1234e567", "1234e567"),
        ("prompt.template=a=b \\boxed{} {problem}", "a=b \\boxed{} {problem}"),
        ('prompt.template="{problem}\\n"', "{problem}\n"),
        ("data.subset=8", 8),
        ("generation.stop=['a', 'b']", ["a", "b"]),
    ],
)
def test_an_override_is_toml_or_else_text(assignment, value):
    assert list(parse_overrides([assignment]).values()) == [value]


def test_paths_are_relative_to_where_they_were_written(tmp_path):
    assert load().data.split == str(ROOT / "splits/validation.json")
    data = load(BOXED, "data.file=mine.jsonl").data
    assert (data.file, data.split) == (str(tmp_path / "mine.jsonl"), None)
    assert load(BOXED, "data.file=a", "data.split=b").data.file is None


@pytest.mark.parametrize("template", ["{problem}\r\n'''\"\"\"\\", "\n{problem}\n", "é\t{problem}\\r"])
def test_the_resolved_contract_reads_back_the_same(tmp_path, template):
    contract = load_contract(BOXED, {"prompt.template": template})
    (tmp_path / "c.toml").write_bytes(to_toml(contract, tmp_path).encode())
    assert load_contract(tmp_path / "c.toml") == contract


def test_a_folder_is_pinned_by_its_files_and_not_its_path(tmp_path, byte_model):
    copy = shutil.copytree(byte_model, tmp_path / "copy")
    (copy / "optimizer.pt").write_text("not part of the model")
    pinned = load(BOXED, "model.id=copy")
    assert generation_hash(pinned) == generation_hash(load(BOXED, f"model.id={byte_model}"))

    (tmp_path / "pinned.toml").write_text(to_toml(pinned, tmp_path))
    with (copy / "model.safetensors").open("ab") as weights:
        weights.write(b"1")
    assert generation_hash(load(BOXED, "model.id=copy")) != generation_hash(pinned)
    with pytest.raises(InputError, match="now hash to"):
        load(tmp_path / "pinned.toml")


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ("max_new_tokens", "max_new_token", ["generation.max_new_token.", "mean generation.max_new_tokens"]),
        ("[generation]", "[generaton]", ["generaton", "mean generation?"]),
        ("subset = 64", "batch_size = 64", ["data.batch_size", "mean generation.batch_size"]),
        ("subset = 64", "zzz = 1", ["data.zzz", "split, file, subset"]),
        ("batch_size = 16", "batch_size = 0", ["generation.batch_size", "greater than or equal to 1"]),
        ("batch_size = 16", 'batch_size = "16"', ["generation.batch_size", "integer"]),
        ("batch_size = 16", "batch_size = true", ["generation.batch_size", "integer"]),
        ("batch_size = 16", "", ["generation.batch_size is missing"]),
        ("stop = []", 'stop = [""]', ["generation.stop"]),
        ("stop = []", 'stop = ["\\boxed"]', ["generation.stop", "single quotes"]),
        ("bfloat16", "bf16", ["model.dtype", "'bfloat16'"]),
        ("{problem}", "{question}", ["prompt.template", "{problem}"]),
        ("'''", '"""', ["prompt.template", "\\boxed", "single quotes"]),
        (
            "da87bfb608c14b7cf20ba1ce41287e8de496c0cd",
            "main",
            ["model.revision", "full commit hash", 'revision = "'],
        ),
        ("revision =", "# revision =", ["model.revision is missing"]),
        ("Qwen/Qwen3-0.6B-Base", "./nowhere", ["model.id", "no folder"]),
        ("subset = 64", 'file = "x.jsonl"', ["exactly one of data.split and data.file"]),
        ("do_sample = false", "samples = 2", ["generation.do_sample"]),
        ("format_version = 1", "format_version = 2\nnovel = 1", ["format_version", "upgrade"]),
        ('"boxed_direct"', '"../up"', ["name", "folder"]),
        ("seed = 42", "seed = ", ["not valid TOML", "line"]),
    ],
)
def test_a_bad_contract_is_refused_by_key(tmp_path, old, new, phrases):
    (tmp_path / "c.toml").write_text(BOXED.read_text().replace(old, new))
    result = cli("run", "--contract", "c.toml")
    assert_refused(result, "c.toml", *phrases)
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("assignment", "phrase"),
    [
        ("generation.batchsize=1", "mean generation.batch_size"),
        ("seed=1", "mean generation.seed"),
        ("generation=1", "is a table"),
        ("data.subset", "KEY=VALUE"),
        ("data.subset=few", "data.subset"),
        ("data.subset=1\nname='x'", "data.subset"),
    ],
)
def test_a_bad_override_is_refused(assignment, phrase):
    assert_refused(cli("check", "--contract", BOXED, "--set", assignment), phrase)


@pytest.mark.model
def test_a_branch_on_the_command_line_is_resolved_and_in_a_file_gives_the_line_to_paste(tmp_path):
    name, commit = BASE_MODEL
    assert load(BOXED, f"model.id={name}").model.revision == commit
    assert load(BOXED, f"model.id={name}", "model.revision=main").model.revision == commit
    assert (
        commit
        in cli(
            "splits", "export", "--contract", ROOT / "contracts/quickstart.toml", f"--set=model.id={name}"
        ).stderr
    )
    (tmp_path / "c.toml").write_text(
        BOXED.read_text().replace("Qwen/Qwen3-0.6B-Base", name).replace("revision", "#")
    )
    assert_refused(cli("check", "--contract=c.toml"), f'revision = "{commit}"')
