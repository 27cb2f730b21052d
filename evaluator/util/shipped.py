"""The contracts and split manifests that come with the package."""

from pathlib import Path

from evaluator.errors import InputError
from evaluator.util.files import atomic_path, require_writable

_PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent
SHIPPED_CONTRACTS = _ROOT / "contracts"
SHIPPED_SPLITS = _ROOT / "splits"
SHIPPED_CONTRACTS = _ROOT / "contracts"
QUICKSTART = SHIPPED_CONTRACTS / "quickstart.toml"
_WORKFLOW = ".github/workflows/nightly.yml"
# A user's project has no Makefile of ours.
_INSTALL = b"python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt\n"
_PATTERNS = (
    "contracts/**/*.toml",
    "contracts/*.jsonl",
    "splits/**/*.json",
    "splits/**/*.toml",
    "results/README.md",
)


def copy_shipped(folder: Path, *, with_workflow: bool = False) -> list[Path]:
    """Writes the files that the folder lacks, and none at all if one of the user's would be lost."""
    require_writable(folder)
    contents = {
        folder / source.relative_to(_ROOT): source.read_bytes()
        for pattern in _PATTERNS
        for source in sorted(_ROOT.glob(pattern))
    }
    if with_workflow:
        contents[folder / _WORKFLOW] = (
            (_ROOT / _WORKFLOW).read_bytes().replace(b"make setup ENGINE=gpu\n", _INSTALL)
        )
    for target, content in contents.items():
        require_writable(target.parent)
        if target.exists() and (target.is_dir() or target.read_bytes() != content):
            raise InputError(
                f"{target} exists and differs from the shipped file, so nothing was written. "
                "Move it away, or give another folder."
            )
    missing = [target for target in contents if not target.exists()]
    for target in missing:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(target) as scratch:
            scratch.write_bytes(contents[target])
    return missing
