"""A model's settings, and the candidates that validation chooses them from."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

from nearkin.errors import InputError, choices, note, require_among
from nearkin.tables.finders import check_metric, has_approximate_form
from nearkin.tables.scaling import SCALES
from nearkin.voting import KERNELS, WEIGHTINGS, Weighting

USUAL_KS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100)


class Lesson(NamedTuple):
    """What was learned from the targets."""

    factors: tuple[float, ...] = ()  # for each part of the space: what multiplies its term
    bandwidth: float | None = None
    slopes: tuple[float, ...] = ()  # of the trend: for each class if any, and each coordinate
    doubt: float = 1.0  # how much larger errors are on new rows than under leave-one-out
    nugget: float | None = None  # see `kriging`
    reach: float = 1.0
    calibration: tuple[float, ...] = ()  # see `odds`

    @property
    def adjusts(self) -> bool:
        """Whether the neighbours' outcomes or votes are changed."""
        return bool(self.slopes or self.nugget or self.calibration)

    @property
    def kept(self) -> list[str]:
        """Name its parts."""
        moves = self.slopes or self.nugget
        parts = {"weights": self.factors, "adjustment": moves, "calibration": self.calibration}
        return [name for name, part in parts.items() if part]


class Settings(NamedTuple):
    """What decides a model's answers, apart from its rows."""

    k: int
    weights: Weighting
    scale: str
    metric: str
    lesson: Lesson = Lesson()


class Candidates(NamedTuple):
    """The values to try for each setting, in order of preference."""

    k: tuple[int, ...]
    weights: tuple[Weighting, ...]
    scale: tuple[str, ...]
    metric: tuple[str, ...]
    learns: bool = False
    open: tuple[str, ...] = ()  # the settings left to us, and "columns" for their weights
    lesson: Lesson = Lesson()

    @property
    def size(self) -> int:
        """How many combinations there are."""
        return len(self.k) * len(self.weights) * len(self.scale) * len(self.metric)

    @classmethod
    def only(cls, settings: Settings) -> Candidates:
        """Give just these settings."""
        k, weights, scale, metric, lesson = settings
        return cls((k,), (weights,), (scale,), (metric,), lesson=lesson)

    @property
    def first(self) -> Settings:
        """The settings to use if there is nothing to choose between, or by."""
        return Settings(self.k[0], self.weights[0], self.scale[0], self.metric[0], self.lesson)

    def in_geometry(self, scale: str, metric: str) -> Candidates:
        """Leave only k and the weights to choose."""
        return self._replace(scale=(scale,), metric=(metric,))

    def defaulted(self, *names: str) -> Candidates:
        """Keep only the first value of these settings, unless the user gave them."""
        return self._replace(
            **{name: getattr(self, name)[:1] for name in names if name in self.open}
        )

    def approximable(self, recall: float) -> Candidates:
        """Keep to metrics that can be searched at a recall, and refuse any other that was given."""
        if recall == 1:
            return self
        kept = self.defaulted("metric")
        for each in kept.metric:
            if not has_approximate_form(each):
                raise InputError(
                    f"The metric {each!r} has no approximate form. Leave recall at 1, or choose "
                    "'euclidean' or 'cosine'."
                )
        return kept._replace(open=tuple(name for name in self.open if name != "metric"))

    def within(self, rows: int) -> Candidates:
        """Drop each k that is more than the rows, short of dropping them all."""
        return self._replace(k=tuple(k for k in self.k if k <= rows) or self.k[:1])


def as_candidates(
    k: Any, weights: Any, scale: Any, metric: Any, rows: int, has_bandwidth: bool
) -> Candidates:
    """Check what the user asked for: "auto", one value, or several to choose from."""
    ks = _several("k", k, USUAL_KS)
    for each in ks:
        if isinstance(each, bool) or not isinstance(each, Integral) or each < 1:
            raise InputError(f"k must be 'auto' or a whole number of at least 1, not {each!r}.")
    if min(ks) > rows:
        raise InputError(f"k is {min(ks):,}, but the table has only {rows:,} usable row(s).")
    if ks is not USUAL_KS and max(ks) > rows:
        note(f"Left out each k above {rows:,}, the number of usable rows.")
    candidates = Candidates(
        tuple(sorted(set(map(int, ks)))),
        _several("weights", weights, KERNELS[:1] if has_bandwidth else WEIGHTINGS[:2]),
        _several("scale", scale, ("standard", "rank", "minmax")),
        _several("metric", metric, ("euclidean", "manhattan")),
    )
    given = {"k": k, "weights": has_bandwidth or weights, "scale": scale, "metric": metric}
    candidates = candidates._replace(
        open=tuple(
            name for name, value in given.items() if isinstance(value, str) and value == "auto"
        )
    )
    for each in candidates.weights:
        if not callable(each):
            require_among("weights", each, WEIGHTINGS)
    for each in candidates.scale:
        require_among("scale", each, SCALES)
    for each in candidates.metric:
        check_metric(each)
    if has_bandwidth and not set(candidates.weights) & set(KERNELS):
        raise InputError(f"bandwidth needs weights that are a kernel. {choices('', KERNELS)}")
    return candidates


def _several(name: str, given: Any, automatic: tuple[Any, ...]) -> tuple[Any, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return automatic if given == "auto" else (given,)
    if not (values := tuple(given)):
        raise InputError(f"{name} is empty. Give at least one value, or 'auto'.")
    return values
