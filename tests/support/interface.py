"""The public names that the product has today, and those that the manual shows."""

import ast
import dataclasses
import inspect
import re

import click

import evaluator
from evaluator.cli import main
from tests.support.paths import ROOT


def commands(command=main, name="evaluator"):
    found = {name: [spelling for parameter in command.params for spelling in parameter.opts]}
    if isinstance(command, click.Group):
        for each in command.commands.values():
            found |= commands(each, f"{name} {each.name}")
    return found


def python_names():
    """Returns the parameters of each public name, and of each public member of a public class."""
    found = {}
    for name in evaluator.__all__:
        value = getattr(evaluator, name)
        found[name] = _parameters(value)
        if inspect.isclass(value):
            members = {key: each for key, each in vars(value).items() if not key.startswith(("_", "on_"))}
            found |= {f"{name}.{key}": _parameters(each) for key, each in members.items()}
    return found


def _parameters(value):
    if inspect.isclass(value) and not dataclasses.is_dataclass(value):
        return _parameters(vars(value).get("__init__"))
    if not (inspect.isfunction(value) or dataclasses.is_dataclass(value)):
        return []
    parameters = (each for each in inspect.signature(value).parameters.values() if each.name != "self")
    return [f"{each.kind.name} {each.replace(annotation=each.empty)}" for each in parameters]


def keys_in(value, prefix=""):
    """Returns every dotted key of a JSON document, but not those that name this machine's parts."""
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, prefix)}
    if not isinstance(value, dict) or prefix.endswith(("versions.", "variables.", "engine_settings.")):
        return set()
    return {
        key for name, each in value.items() for key in (prefix + name, *keys_in(each, f"{prefix}{name}."))
    }


def words_in_source():
    """Returns the texts, fields and keywords that the package spells out, such as the values of a column."""
    words = set()
    for path in (ROOT / "evaluator").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                words.add(node.value)
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                words.add(node.target.id)
            elif isinstance(node, ast.keyword):
                words.add(node.arg)
    return words


def documented_names():
    """Returns each word that the manual sets as code by itself. The page on the inside is no promise."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.stem != "architecture")]
    return {name for page in pages for name in re.findall(r"`([A-Za-z_]\w{2,})`", page.read_text(), re.ASCII)}
