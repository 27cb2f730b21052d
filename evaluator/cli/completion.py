"""What the shell offers on Tab: runs, contracts and the keys of --set."""

from pathlib import Path

import click
from click.shell_completion import CompletionItem


def complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Offers names, and a name's folders once it is typed whole. It reads only the folders' names."""
    folders = [
        file.parent.name for file in Path(context.params.get("out") or "results").glob("[!.]*/run.json")
    ]
    names = {folder.rsplit("-", 2)[0] for folder in folders}
    whole = [folder for folder in folders if typed.startswith(folder.rsplit("-", 2)[0] + "-")]
    return sorted(each for each in {*names, *whole} if each.startswith(typed))


def complete_key(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from evaluator.contract.keys import KEYS

    return [
        f"{key}="
        for key in KEYS
        if key.startswith(typed) and not any(each.startswith(f"{key}.") for each in KEYS)
    ]


def complete_contract(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    names = sorted({file.stem for file in Path("contracts").rglob("*.toml") if file.stem.startswith(typed)})
    return (
        [CompletionItem(name) for name in names] if typed and names else [CompletionItem(typed, type="file")]
    )
