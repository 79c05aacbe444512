"""The executor's interface, through which a feature runs its work without knowing where."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from kpce_ray.config import Settings
from kpce_ray.extraction.feeders import Then, results_alone
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage.results import ResultFolder

if TYPE_CHECKING:
    from kpce_ray.nn.loop import Fitter

File = TypeVar("File")
Part = TypeVar("Part")
Outcome = TypeVar("Outcome")


class Extract(Protocol):
    def __call__(self, entities: Sequence[Entity], then: Then = results_alone) -> Iterable[Any]:
        """Run a model over some entities, and yield in order what `then` makes of each batch and its results.

        `then` runs where the results are made, which may be another thread or a feeder.
        """
        ...


class ClusterChanged(Exception):
    """Raised when nodes have come or gone. The caller should ask for model workers again, and finish the rest."""


class ModelWorkers(ABC):
    """Workers that each hold a copy of a model. `present` of them fit now, and `planned` will do the job."""

    on_gpu: bool
    present: int
    planned: int

    @abstractmethod
    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part, Extract], Outcome],
        part_bytes: int,
    ) -> Generator[Outcome, None, None]:
        """Like `Executor.map_parts`, but `function` is also given the model. This may raise ClusterChanged."""

    @abstractmethod
    def run_at_once(self, parts: Sequence[Part], function: Callable[[Part, Extract], Outcome]) -> list[Outcome]:
        """Run all the parts at once, each on its own worker, which loads the model when `function` first uses it."""


@dataclass(frozen=True)
class Executor(ABC):
    """Runs work on workers. A function that it is given may be pickled, so it must not refer to the executor."""

    settings: Settings
    on_progress: OnProgress

    def for_step(self, name: str, settings: Settings) -> Self:
        """The same executor with other settings, whose progress lines start with the step's name."""
        return replace(self, settings=settings, on_progress=partial(_prefixed, self.on_progress, name))

    @property
    def is_on_this_machine(self) -> bool:
        """Whether every worker is sure to see this machine's files."""
        return True

    @abstractmethod
    def session(self) -> AbstractContextManager[object]:
        """Keep the workers available for a block. Every other method needs this, and sessions may be nested."""

    @abstractmethod
    def check_devices(self, *, train: bool = False, complete: bool = False) -> None:
        """Raise an error before any work starts if the settings ask for hardware that cannot be used."""

    @abstractmethod
    def map(self, values: Iterable[Part], function: Callable[[Part], Outcome]) -> Iterator[Outcome]:
        """Apply a function to each value on the workers, and yield the outcomes in any order."""

    @abstractmethod
    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part], Outcome] | None = None,
        part_bytes: int | None = None,
        spares: bool = False,
    ) -> Iterator[Any]:
        """Cut each file into parts, and yield what `function` makes of each part, or else the part, in no order.

        One worker cuts a file while many work on its parts. With `part_bytes`, cutting runs only a few parts ahead.
        With `spares`, more workers than cores are started, so that a core is used while one of them waits for S3.
        """

    @abstractmethod
    def share(self, value: Part) -> Callable[[], Part]:
        """Store a large value once, and return a small function with which any worker can fetch it."""

    @abstractmethod
    def fit(self, work: Callable[["Fitter"], None], target: ResultFolder[Any], run: str) -> None:
        """Call `work` on every training worker. Their checkpoints are kept in `target`, under the name `run`."""

    @abstractmethod
    def model_workers(self, model: PinnedModel, parts: int, job: str) -> ModelWorkers:
        """Plan the workers that will run a model over `parts` parts. Choose CPUs or GPUs, and wait for any GPUs."""


def _prefixed(on_progress: OnProgress, name: str, stage: str, done: int, total: int | None) -> None:
    on_progress(f"{name}: {stage}" if name else stage, done, total)
