"""The contracts and split manifests that come with the package."""

from pathlib import Path

from evaluator.errors import InputError
from evaluator.files import atomic_path, require_writable

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent
SHIPPED_SPLITS = _ROOT / "splits"
QUICKSTART = _ROOT / "contracts" / "quickstart.toml"
_PATTERNS = (
    "contracts/*.toml",
    "contracts/*.jsonl",
    "splits/**/*.json",
    "splits/**/*.toml",
    "results/README.md",
)


def copy_shipped(folder: Path) -> list[Path]:
    """Writes the files that the folder lacks, and none at all if one of the user's would be lost."""
    require_writable(folder)
    contents = {
        folder / source.relative_to(_ROOT): source.read_bytes()
        for pattern in _PATTERNS
        for source in sorted(_ROOT.glob(pattern))
    }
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
