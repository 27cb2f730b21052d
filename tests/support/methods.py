"""The tables of a contract for each method."""

SAMPLED = {"do_sample": True, "samples": 4}
REFINE = {
    "kind": "self_refine",
    "rounds": 2,
    "critique_template": "C|{problem}|{draft}",
    "revise_template": "R|{problem}|{draft}|{critique}",
}
METHODS = {
    "single": {"generation": SAMPLED},
    "majority_vote": {"generation": SAMPLED, "strategy": {"kind": "majority_vote"}},
    "best_of_n": {"generation": SAMPLED, "strategy": {"kind": "best_of_n"}},
    "self_refine": {"generation": {"do_sample": True}, "strategy": REFINE | {"keep": "if_likelier"}},
}
