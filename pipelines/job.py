"""What a batch or streaming job runs with."""

from dataclasses import dataclass

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineResult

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

    @property
    def runner(self) -> str:
        return str(self.options.view_as(StandardOptions).runner or "").rpartition(".")[2].lower()

    @property
    def is_local(self) -> bool:
        """Whether deepsift picks the runner. Beam's own default would download Prism."""
        return self.runner in _LOCAL_RUNNERS

    def wait_for(self, result: PipelineResult) -> bool:
        """Wait for a submitted job, unless only its graph was wanted, as by a Flex Template's launcher."""
        only_graph = (
            self.options.view_as(GoogleCloudOptions).template_location or self.options.get_all_options()["dry_run"]
        )
        if only_graph or self.options.view_as(StandardOptions).no_wait_until_finish:
            return False
        result.wait_until_finish()
        return True
