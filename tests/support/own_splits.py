"""Splits of made-up problems, no two of them alike."""

import random

import tomli_w

from tests.support.project import cli_json, write_jsonl


def made_up(number):
    letters = random.Random(number)
    words = ("".join(letters.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(20))
    text = f"{' '.join(words)}. Say {number}"
    return {
        "id": number,
        "problem": text,
        "answer": number,
        "solution": f"It is {number}.",
        "type": "xy"[number % 5 == 0],
    }


POOL, SEALED = [made_up(n) for n in range(50)], [made_up(n) for n in range(100, 105)]


def write_recipe(folder, pool=POOL, **keys):
    write_jsonl(folder / "pool.jsonl", pool)
    write_jsonl(folder / "sealed.jsonl", SEALED)
    sources = {name: {"file": f"../{name}.jsonl"} for name in ("pool", "sealed")}
    values = {
        "format_version": 1,
        "name": "own",
        "validation_size": 10,
        "strata": ["subject"],
        **sources,
        **keys,
    }
    (folder / "splits").mkdir(exist_ok=True)
    (folder / "splits/recipe.toml").write_text(tomli_w.dumps(values))
    return folder / "splits/recipe.toml"


def build(folder, pool=POOL, **keys):
    return cli_json("splits", "build", "--recipe", write_recipe(folder, pool, **keys))
