"""What /metrics reports."""

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector

from leafindex.index import Index

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self, index: Index) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._timer("request", "From headers to answer", "route", "status")
        self.stages = self._timer("stage", "One stage of a query or a contribution", "stage")
        self.pending = self._gauge("pending", "Jobs running or waiting", "lane")
        self._gauge("images", "Images in the index").set_function(index.__len__)
        self._gauge("commit", "The newest commit seen").set_function(lambda: index.info().commit)

    def _timer(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(
            f"leafindex_{name}_seconds", meaning, labels, buckets=_SECONDS, registry=self.registry
        )

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"leafindex_{name}", meaning, labels, registry=self.registry)
