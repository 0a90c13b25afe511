"""What a scan is asked to do, and which stored rows have done it already."""

import itertools
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from deepsift.serving.bundle import STARTER, Bundle, short_digest
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.detectors.attention import look_key
from deepsift.transforms.detectors.interface import known_detectors
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.policy import Policy

# Raise this with any change to decoding or perception that moves a signal. Each detector has a version of its own.
_SHARED_PREPROCESSING_VERSION = 6


class UnknownDetectorError(ValueError):
    """A detector was asked for that the bundle does not have."""


@dataclass(frozen=True)
class ScanSettings:
    models: str = STARTER
    triton: TritonServer | None = None
    switches: tuple[str, ...] = ()  # those of the detectors that are turned on
    limits: Limits = field(default_factory=Limits)
    concurrent_scans: int = 2  # in one process, however many threads ask
    detectors: tuple[str, ...] | None = None  # all of the bundle's, by default
    thorough: bool = False
    look_key: str = field(default_factory=look_key, repr=False)  # made where the job starts, for all its workers


@dataclass(frozen=True)
class Work:
    """Settings and the bundle that they name, boiled down to what every step of a job must agree on."""

    model_version: str
    policy: Policy
    detectors: tuple[str, ...]
    max_seconds: float
    thorough: bool = False

    @classmethod
    def of(cls, settings: ScanSettings, bundle: Bundle) -> "Work":
        policy = Policy.from_json(bundle.policy)
        chosen = tuple(policy.detectors) if settings.detectors is None else settings.detectors
        if (unknown := [name for name in chosen if name not in policy.detectors]) or not chosen:
            raise UnknownDetectorError(
                f"the bundle {settings.models} has no detector {''.join(unknown[:1])!r}; "
                f"choose among {', '.join(policy.detectors)}"
            )
        return cls(
            model_version(switched_on(bundle, settings.switches)),
            policy,
            tuple(name for name in policy.detectors if name in chosen),
            settings.limits.duration_seconds,
            settings.thorough or bool(settings.switches),  # which only close looks heed
        )

    def scope(self, *, was_cut: bool) -> str | None:
        """What a row leaves out, as its `scope` column says it. None if it covers everything."""
        parts = [f"detectors={','.join(sorted(self.detectors))}"] * (len(self.detectors) < len(self.policy.detectors))
        return " ".join(parts + [f"max_seconds={self.max_seconds:g}"] * was_cut) or None

    def scan_id(self, upload: Upload, scope: str | None) -> str:
        return upload.scan_id(" ".join(filter(None, [self.model_version, scope, "thorough" * self.thorough])))

    def is_settled(self, upload: Upload, stored_ids: Container[str]) -> bool:
        return any(scan_id in stored_ids for scan_id in self.settling_ids(upload))

    def settling_ids(self, upload: Upload) -> Iterator[str]:
        """The ids of the rows that cover this work: its own, and those that are thorough or have every detector."""
        return (work.scan_id(upload, scope) for work in self._covering_works for scope in self._covering_scopes)

    @cached_property
    def _covering_works(self) -> list["Work"]:
        return [self] if self.thorough else [self, replace(self, thorough=True)]

    @cached_property
    def _covering_scopes(self) -> list[str | None]:
        works = (replace(self, detectors=tuple(self.policy.detectors)), self)
        return list(dict.fromkeys(work.scope(was_cut=was_cut) for work in works for was_cut in (False, True)))


def model_version(bundle: Bundle) -> str:
    return _version(bundle, _preprocessing_version(bundle))


def model_versions(bundle: Bundle) -> list[str]:
    """Every version that this bundle's weights can have given a row, in this release or an earlier one."""
    switches = sorted({name for detector in known_detectors().values() for name in detector.switches})
    choices = [chosen for count in range(len(switches) + 1) for chosen in itertools.combinations(switches, count)]
    return [
        _version(switched_on(bundle, chosen), preprocessing)
        for preprocessing in range(_preprocessing_version(bundle), 0, -1)
        for chosen in choices
    ]


def switched_on(bundle: Bundle, switches: Iterable[str]) -> Bundle:
    return replace(bundle, settings={**bundle.settings, **dict.fromkeys(switches, True)})


def _preprocessing_version(bundle: Bundle) -> int:
    """Its parts only rise, so their sum rises with each of them, and an earlier release's is a smaller number."""
    own = (detector.preprocessing_version for name, detector in known_detectors().items() if name in bundle.policy)
    return _SHARED_PREPROCESSING_VERSION + sum(own)


def _version(bundle: Bundle, preprocessing: int) -> str:
    checksums = {name: bundle.checksum(name) for name in bundle.model_names}
    detectors = [sorted(bundle.policy)] if preprocessing > 1 else []
    return short_digest([preprocessing, checksums, bundle.settings, *detectors])
