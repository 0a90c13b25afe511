"""What a batch or streaming job runs with."""

from dataclasses import dataclass

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineResult

from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.work import ScanSettings, Work

_LOCAL_RUNNERS = {"", "direct", "directrunner", "fnapirunner", "bundlebaseddirectrunner"}


@dataclass(frozen=True)
class Job:
    output: str
    settings: ScanSettings
    work: Work
    workers: int
    commit_seconds: float
    options: PipelineOptions
    notify: Notify | None = None

    @property
    def runner(self) -> str:
        return str(self.options.view_as(StandardOptions).runner or "").rpartition(".")[2].lower()

    @property
    def is_local(self) -> bool:
        """Whether deepsift picks the runner. Beam's own default would download Prism."""
        return self.runner in _LOCAL_RUNNERS

    @property
    def stays_to_the_end(self) -> bool:
        """Whether the work ends with its launcher."""
        return self.is_local or self.runner.startswith("dask")

    @property
    def is_waited_for(self) -> bool:
        """Not if only its graph is wanted, as by a Flex Template's launcher."""
        only_graph = (
            self.options.view_as(GoogleCloudOptions).template_location or self.options.get_all_options()["dry_run"]
        )
        return self.stays_to_the_end or not (only_graph or self.options.view_as(StandardOptions).no_wait_until_finish)

    def wait_for(self, result: PipelineResult) -> bool:
        if self.is_waited_for:
            result.wait_until_finish()
        return self.is_waited_for
