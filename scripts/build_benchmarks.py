"""Writes the manifests in splits/benchmarks from the catalogue there.

python scripts/build_benchmarks.py
"""

from evaluator.data.splits.benchmarks import build_manifest, catalogue, manifest_file
from evaluator.data.splits.manifest import to_json

for name, benchmark in catalogue().items():
    if benchmark.source:
        manifest_file(name).write_text(to_json(build_manifest(name, benchmark.source)))
