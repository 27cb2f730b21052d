import pickle

import pytest

from evaluator import make_reward, reward

COMPLETIONS = ["\\boxed{5}", "So $\\boxed{5}$.", "It is 5", "\\boxed{6}", "\\boxed{ANSWER}"]


def test_only_a_right_box_earns_by_default():
    assert reward(prompts=["p"] * 5, completions=COMPLETIONS, answer=["5"] * 5, trainer_state=None) == [
        1,
        1,
        0,
        0,
        0,
    ]


def test_weights_and_the_fallback():
    weighted = make_reward(correct=2, format=0.25, fallback=True)
    assert weighted(completions=COMPLETIONS, answer=[5, 5.0, "5", 5, 5], level=[1]) == [2.25, 2, 2, 0.25, 0]


def test_only_the_models_last_message_counts():
    right, wrong = ({"role": "assistant", "content": f"\\boxed{{{n}}}"} for n in (5, 6))
    chats = [
        [right],
        [right, wrong],
        [wrong, {"role": "tool", "content": "\\boxed{5}"}],
        [{"role": "assistant", "content": [{"type": "text", "text": "\\boxed{5}"}]}],
        [{"role": "assistant", "content": None}],
        [],
    ]
    assert reward(completions=chats, answer=[5] * 6) == [1, 0, 0, 1, 0, 0]


def test_rewards_pickle_and_have_names_of_their_own():
    copies = [pickle.loads(pickle.dumps(each)) for each in (reward, make_reward(), make_reward(format=0.5))]
    assert len({copy.__name__ for copy in copies}) == 3
    assert [copy(["\\boxed{1}"], [1]) for copy in copies] == [[1.0], [1.0], [1.5]]


def test_misuse_is_not_a_reward_of_zero():
    with pytest.raises(ValueError, match="2 completions but 1 answers"):
        reward(["a", "b"], ["1"])
    with pytest.raises(TypeError):
        reward("ab", "12")
