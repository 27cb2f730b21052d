"""Prompts reach a model as its own tokenizer.json encodes them, or not at all."""

import json
import shutil

import pytest
from tokenizers import Tokenizer as FileTokenizer
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from evaluator.engines.local.model.tokenizer import Tokenizer
from tests.support.paths import BASE_MODEL
from tests.support.project import Project, assert_refused, cli

TEXTS = ["What is 2 + 2?", "Add  1234 and\n\n 56.", " $\\frac{1}{2}$ √2 ≤ é"]


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def project(tmp_path, byte_model):
    return Project(tmp_path, shutil.copytree(byte_model, tmp_path / "model"))


@pytest.mark.model
@pytest.mark.parametrize("named", ["GPT2Tokenizer", "LlamaTokenizerFast", "Qwen2Tokenizer", "GemmaTokenizer"])
def test_the_file_decides_whatever_class_is_named(tmp_path, named):
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "tokenizer_config.json", "config.json"):
        shutil.copyfile(hf_hub_download(BASE_MODEL[0], name, revision=BASE_MODEL[1]), tmp_path / name)
    edit(tmp_path / "tokenizer_config.json", tokenizer_class=named)
    own = FileTokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert Tokenizer(tmp_path).encode(TEXTS, special_tokens=True) == [own.encode(text).ids for text in TEXTS]


@pytest.mark.parametrize(
    ("changes", "heard"),
    [
        ({"pre_tokenizer": {"type": "Whitespace"}}, "'Say0'"),
        ({"normalizer": {"type": "Lowercase"}}, "'say 0'"),
        ({"normalizer": {"type": "Replace", "pattern": {"String": "0"}, "content": ""}}, "'Say'"),
    ],
)
def test_a_tokenizer_that_garbles_a_prompt_is_refused(project, script, changes, heard):
    edit(project.model / "tokenizer.json", **changes)
    for result in (project.run(), cli("check", "--contract", project.contract)):
        assert_refused(result, "row 0", f"'Say 0' reaches the model as {heard}", "tokenizer.json")
    assert not script.starts


def test_sentencepiece_spacing_is_no_garbling_but_an_unknown_token_is(tmp_path):
    vocabulary = {piece: index for index, piece in enumerate(["<unk>", "<s>", "</s>", *"▁ax2+\n"])}
    own = FileTokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    own.add_special_tokens(["<unk>", "<s>", "</s>"])
    own.normalizer, own.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    own.decoder = decoders.Metaspace()
    own.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    own.save(str(tmp_path / "tokenizer.json"))
    tokenizer = Tokenizer(tmp_path)
    texts = ["x + 2\n", " x² </s>a", "x ≤ 2"]
    assert tokenizer.first_garbled(texts, tokenizer.encode(texts, special_tokens=True)) == (2, "x ≤ 2", "x 2")


def test_the_tokenizers_file_counts_and_not_the_class_that_its_config_names(project, script):
    edit(project.model / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast")
    project.summary()
    assert script.batches[0][0] == "Say 0"
