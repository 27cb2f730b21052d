"""A worker that is no process, so that a test can reach into its scripted engine."""

from collections.abc import Generator

from evaluator.engines.local.worker.main import as_failure
from evaluator.engines.local.worker.service import EngineService


class InProcessWorker:
    is_usable = True

    def __init__(self, variables):
        self._service = EngineService(lambda count: None)

    def log_to(self, log):
        log.touch()

    def send(self, method, *arguments):
        pass

    def call(self, method, *arguments):
        [result] = self.stream(method, *arguments)
        return result

    def stream(self, method, *arguments):
        try:
            result = getattr(self._service, method)(*arguments)
            yield from result if isinstance(result, Generator) else [result]
        except Exception as error:
            raise as_failure(error) from error

    def close(self):
        pass
