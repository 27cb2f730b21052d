"""Whether two answers are the same. docs/verifier.md has the forms, conventions and limits.

    text -> tokens -> tree -> typed value -> comparison by type

No text is ever evaluated as code.
"""

from evaluator.verifier.verdict import Answer, Verdict, verify

__all__ = ["Answer", "Verdict", "verify"]
