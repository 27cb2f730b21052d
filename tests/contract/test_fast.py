"""The contract that new work starts from."""

from evaluator.contract.document import load_contract
from evaluator.scoring.rules import Scoring
from tests.support.paths import ROOT


def test_fast_is_the_baselines_job_under_the_default_scoring():
    fast, baseline = (load_contract(ROOT / f"contracts/{name}.toml", {}) for name in ("fast", "baseline"))
    assert (fast.model, fast.data, fast.prompt) == (baseline.model, baseline.data, baseline.prompt)
    assert fast.generation == baseline.generation.model_copy(
        update={"batching": "continuous", "stop_after": ["loop"]}
    )
    assert fast.scoring == Scoring()


def test_a_summary_names_the_rule_that_would_save_its_loops(project, script):
    project.write(generation={"max_new_tokens": 512})
    script.reply = lambda prompt: "and again " * 99
    assert "generation.stop_after" in project.run().stdout
    assert "generation.stop_after" not in project.run('--set=generation.stop_after=["loop"]').stdout
    script.reply = lambda prompt: " ".join(map(str, range(300)))
    assert "generation.stop_after" not in project.run().stdout
