"""`generation.stop_after`: its rules, a run that has them, and the report of a run that has not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator.scoring.stopping import ends_in_token_loop, first_box_end
from evaluator.scoring.thinking import Thinking
from tests.support.project import assert_refused, cli, cli_json


@pytest.mark.parametrize(
    ("marked", "in_thought"),
    [
        (r"So $\boxed{5}|$. Or \boxed{6}", False),
        (r"\boxed{} \boxed{ANSWER} \fbox{\frac{1}{2}}| \boxed{3}", False),
        (r"\boxed{\{1, 2\}}|}", False),
        (r"<think>\boxed{1}</think> \boxed{2}|", False),
        (r"\boxed{1}</think> <think>\boxed{2}</think>\boxed{3}|", True),
        (r"\boxed{1}| <think>", False),
        (r"<think>\boxed{1}", False),
        (r"\boxed{1}", True),
        (r"\boxed{\frac{1}{2}", False),
        (r"\boxed 12 and \boxed\frac{1}{2}", False),
    ],
)
def test_where_the_first_box_ends(marked, in_thought):
    expected = marked.index("|") if "|" in marked else None
    assert first_box_end(marked.replace("|", ""), Thinking(is_opened=in_thought)) == expected


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([7] * 64, True),
        ([1, *[7] * 63], False),
        ([*range(100)] * 3, True),
        (([*range(100)] * 3)[1:], False),
        ([*range(512)] * 3, True),
        ([*range(513)] * 3, False),
        ([n for count in range(40) for n in (1, 2, 3, 100 + count)], False),
        ([*[0] * 30, 1] * 3 + [0] * 30, True),
    ],
)
def test_what_is_a_loop(tokens, expected):
    assert ends_in_token_loop(tokens) == expected


@given(
    st.lists(st.sampled_from([0, 1, 256, 65536]), min_size=1, max_size=40),
    st.integers(1, 150),
    st.integers(0, 150),
)
def test_the_search_for_a_loop_agrees_with_trying_every_unit(unit, length, flaw):
    tokens = (unit * 150)[:length]
    tokens[flaw : flaw + 1] = [9] * (flaw < length)
    spans = ((size, max(3 * size, 64)) for size in range(1, length))
    expected = any(
        span <= length and all(tokens[-n] == tokens[-n - size] for n in range(1, span - size + 1))
        for size, span in spans
    )
    assert ends_in_token_loop(tokens) == expected


REPLIES = {
    "first": r"√\boxed{5}. Next question: \boxed{9}",
    "second": r"\boxed{4}, no: \boxed{5}",
    "thinker": r"<think>\boxed{4}</think>\boxed{5} Done.",
    "looper": "It is 5. " + "la " * 100,
    "long": "\\boxed{5" + " " * 50 + "+0" * 10 + "".join(f"+{n}-{n}" for n in range(50)) + "} and on",
    "plain": "It is 5.",
}


@pytest.fixture
def replying(project, script):
    project.problems([{"id": n, "problem": name, "answer": 5} for n, name in enumerate(REPLIES)])
    project.write(generation={"max_new_tokens": 400})
    script.reply = lambda prompt: REPLIES[prompt.split()[0]]
    return project


def test_a_run_stops_and_the_engine_with_it(replying, script, monkeypatch):
    made, complete = [], script._complete
    monkeypatch.setattr(script, "_complete", lambda *given: made.append(complete(*given)) or made[-1])
    rows = replying.rows('--set=generation.stop_after=["loop", "box"]')
    assert rows["finish_reason"].to_list() == ["box", "box", "box", "loop", "box", "eos"]
    assert rows["output"].to_list()[:4] == [
        r"√\boxed{5}",
        r"\boxed{4}",
        r"<think>\boxed{4}</think>\boxed{5}",
        REPLIES["looper"][:80],
    ]
    assert rows["output"][4].endswith("49}")
    # Only the box that is too long to be noticed at once was generated further than it was kept.
    assert sum(map(len, made)) - rows["output_tokens"].sum() == len(" and on") + 1
    assert cli_json("report", "trial")["stop_after"] == {}


@pytest.mark.parametrize("template", ["{problem}", "{problem} <think>"])
@pytest.mark.parametrize("rule", ["box", "loop"])
def test_the_report_foretells_a_run_with_the_rule(replying, rule, template):
    flag = f"--set=prompt.template={template}"
    free = replying.rows(flag)
    foretold = cli_json("report", "trial")["stop_after"][rule]
    assert "tokens saved" in cli("report", "trial", "--full").stdout
    stopped = replying.rows(flag, f'--set=generation.stop_after=["{rule}"]')
    assert foretold["stopped"] == (stopped["finish_reason"] == rule).sum() > 0
    assert foretold["tokens_saved"] == (free["output_tokens"] - stopped["output_tokens"]).sum()
    assert foretold["gained"] == (stopped["correct"] & ~free["correct"]).sum()
    assert foretold["verdicts_changed"] == (stopped["correct"] != free["correct"]).sum()
    if rule == "box":
        assert (foretold["gained"], foretold["lost"]) == ((1, 1) if template == "{problem}" else (0, 0))


def test_the_order_of_rules_is_no_part_of_the_contract(project):
    def check(rules):
        return "check", "--contract", project.contract, f"--set=generation.stop_after={rules}"

    hashes = [
        cli_json(*check(rules))["generation_hash"] for rules in ('["box","loop"]', '["loop","box"]', "[]")
    ]
    assert hashes[0] == hashes[1] != hashes[2] == cli_json(*check("[]")[:3])["generation_hash"]
    assert_refused(cli(*check('["boxed"]')), "generation.stop_after", "'box' or 'loop'")
