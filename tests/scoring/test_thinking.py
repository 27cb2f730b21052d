"""A thought is not the answer."""

from pathlib import Path

import pytest

from evaluator import make_reward, reward, score_output
from tests.support.paths import real_file
from tests.support.project import answers, assert_refused, cli, cli_json, score, write_jsonl


@pytest.mark.parametrize(
    ("output", "keys", "answer", "status"),
    [
        (r"<think>Is it \boxed{5}? No.</think> The answer is 7.", {}, "7", "closed"),
        (r"Is it \boxed{5}? No.</think> 7", {}, "7", "closed"),
        (r"<think>\boxed{5}", {"finish_reason": "length"}, None, "unclosed"),
        (r"<think>a</think>6<think>\boxed{5}, but then", {}, None, "unclosed"),
        (r"<think>\boxed{5}</think>I cannot tell.", {}, None, "closed"),
        (r"\boxed{5}", {"prefill": "<think>\n"}, "5", "unclosed"),
        (r"<think>\boxed{5}</think> 7", {"thinking": "include"}, "5", "closed"),
        (r"[T]\boxed{5}[/T] 7", {"thinking_tags": ["[T]", "[/T]"]}, "7", "closed"),
        ("(3, 4)}", {"prefill": "\\boxed{"}, "(3, 4)", "none"),
    ],
)
def test_only_the_reply_is_scored(output, keys, answer, status):
    scored = score_output(output, "5", **keys)
    assert (scored.extracted_answer, scored.thinking_status) == (answer, status)


def test_the_shared_cases():
    rows = answers(cli_json("score", real_file("../cases/think.jsonl")))
    assert rows.filter("correct")["row_id"].to_list() == ["retracted_ref_15", "prefilled_tag"]
    assert (
        cli_json("rescore", "think", "--set=scoring.thinking=include", "--set=scoring.box=last")["correct"]
        == 2
    )


def test_no_box_in_a_thought_earns_a_reward():
    box = r"\boxed{5}"
    apart = [{"role": "assistant", "content": None, "reasoning_content": box}]
    assert reward(
        [f"<think>{box}", box, box, apart], [5] * 4, prompts=["p", "p<think>\n", "in <think> tags", "p"]
    ) == [0, 0, 1, 0]


def test_one_well_formed_thought_can_be_rewarded():
    outputs = [
        "<think>a</think>b",
        "<think></think>b",
        "<think>a</think>",
        "x<think>a</think>b",
        "<think>a</think>b</think>c",
        "b",
    ]
    assert make_reward(thought=0.5)(outputs, [5] * 6) == [0.5, 0, 0, 0, 0, 0]
    assert make_reward(thought=1)(["a</think>b"], [5], prompts=["<think>"]) == [1]
    with pytest.raises(ValueError, match="thinking is 'skip'"):
        make_reward(thinking="skip")


def test_a_reasoning_field_is_kept_as_the_thought():
    rows = [
        {"answer": 5, "reasoning_content": "5?", "output": text, "finish_reason": end}
        for text, end in (("6", "stop"), (None, "length"))
    ]
    assert answers(score(rows))["output"].to_list() == ["<think>5?</think>6", "<think>5?"]


def test_outputs_show_that_their_prompt_opened_the_thought():
    outputs = [r"4</think>\boxed{5}", r"maybe \boxed{5}, but"]
    file = write_jsonl(Path("f.jsonl"), [{"answer": 5, "output": text} for text in outputs])
    assert cli_json("score", file)["correct"] == cli_json("rescore", "f")["correct"] == 1
    assert reward(outputs, [5, 5]) == [1, 0]


def test_a_stray_tag_changes_nothing_for_other_outputs():
    assert reward([r"4</think>\boxed{5}", *[r"\boxed{5}"] * 7], [5] * 8) == [1] * 8


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<|channel>thought", "<channel|>"),
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
    ],
)
def test_each_familys_tags_are_known_to_rewards_and_the_budget(opening, closing, project, script):
    box = r"\boxed{5}"
    assert reward([opening + box, opening + box + closing, opening + "4" + closing + box], [5] * 3) == [
        0,
        0,
        1,
    ]
    assert make_reward(thinking_tags=["<think>", "</think>"])([opening + box], [5]) == [1]
    project.problems([{"id": 1, "problem": "Say 5", "answer": 5}])
    project.write(generation={"max_new_tokens": 128, "thinking_budget": 40})
    script.reply = lambda prompt: box if prompt.endswith(closing) else opening + "hm " * 50
    assert project.rows().select("correct", "thinking_status").rows() == [(True, "closed")]


def test_a_run_counts_its_thoughts(project, script):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": 1} for n in range(3)])
    project.write(prompt={"template": "{problem}<think>"}, generation={"max_new_tokens": 32})
    script.reply = lambda prompt: ["ab</think>1", "\\boxed{1}</think>2", "1" + " " * 40][int(prompt[4])]
    stored = project.rows().select("correct", "thinking_status", "thinking_tokens").rows()
    assert stored == [(True, "closed", 10), (False, "closed", 17), (False, "unclosed", 32)]
    assert (
        answers(cli_json("rescore", "trial")).select("correct", "thinking_status", "thinking_tokens").rows()
        == stored
    )
    report = cli_json("report", "trial")
    assert (report["thinking_tokens"], report["reply_tokens"]) == (59, 4)
    assert report["diagnostics"]["right_in_thought"]["wrong"] == 2
    assert "1 (33.3%)" in cli("report", "trial").stdout.partition("never ended")[2].splitlines()[0]


def test_a_budget_closes_the_thought_and_the_forced_tokens_are_input(project, script):
    project.write(
        prompt={"prefill": "<think>"},
        generation={"thinking_budget": 12, "max_new_tokens": 40},
        data={"subset": 10},
    )
    script.reply = lambda prompt: (
        "x" * 50
        if "2" in prompt
        else "\\boxed{1}"
        if "</think>" in prompt
        else "</think>" + "0" * 9
        if "0" in prompt
        else "a" * 50
    )
    quick, forced, endless = (
        project.rows().select("output", "input_tokens", "output_tokens", "thinking_tokens").rows()[:3]
    )
    assert quick == ("</think>000000000", 12, 18, 8)
    assert forced == ("a" * 12 + "\n</think>\n\n\\boxed{1}", 23, 22, 12)
    assert len(endless[0]) == 40
    assert cli("replay", "trial").exit_code == 0
    assert_refused(project.run("--set=generation.thinking_budget=30"), "Raise generation.max_new_tokens by 2")


def test_a_prefill_is_input_and_is_scored_and_stopped_with_the_output(project, script, real_data):
    project.write(prompt={"prefill": " \\boxed{"}, generation={"stop_after": ["box"]})
    script.reply = lambda prompt: prompt[4] + "} and on"
    rows = project.rows()
    assert rows.select("output", "input_tokens", "extraction_method").row(3) == ("3}", 13, "last_boxed")
    assert (rows["correct"].all(), cli_json("rescore", "trial")["changed"]) == (True, [])
    assert '"completion": " \\\\boxed{0}"' in cli("export", "trial").stdout


def test_a_refinement_sees_replies_and_its_critique_has_its_own_limit(project, script):
    templates = {"critique_template": "C {problem} {draft}", "revise_template": "R {problem} {critique}"}
    project.write(
        strategy={"kind": "self_refine", "critique_max_new_tokens": 3, **templates}, data={"subset": 1}
    )
    script.reply = lambda prompt: {"S": "<think>hm</think>5", "C": "wrong", "R": "<think>\\boxed{1}"}[
        prompt[0]
    ]
    assert project.rows()["kept"].to_list() == [True, None, False]
    assert [batch[0].split()[-1] for batch in script.batches[1:]] == ["5", "wro"]
