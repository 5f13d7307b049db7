"""Exact search on a GPU, beside chunked PyTorch matmul and topk at three precisions."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import nearkin
from benchmarks import data
from benchmarks.grading import grader
from benchmarks.harness import US, Case, Job, Unavailable
from nearkin.search.holders import open_device

QUERIES = 16_384
GRADED = 200
_CHUNK_SCORES = 1 << 27, 1 << 29, 1 << 31  # A peer keeps whichever is fastest.


def _pytorch(rows: Any, queries: Any, metric: str, precision: str) -> Callable[[Any, int], Any]:
    """Its answers stay on the card, while ours are timed until they are on the host."""
    import torch

    def embed(vectors: Any) -> Any:
        return torch.nn.functional.normalize(vectors) if metric == "cosine" else vectors

    stored = embed(rows).to(torch.half if precision == "float16" else torch.float)
    halves = (rows.square().sum(1) / -2).to(stored.dtype)
    score = functools.partial(torch.addmm, halves) if metric == "euclidean" else torch.mm

    def search(asked: Any, k: int, scores: int) -> Any:
        torch.set_float32_matmul_precision("high" if precision == "TF32" else "highest")
        asked = embed(torch.as_tensor(asked, device="cuda")).to(stored.dtype)
        chunks = asked.split(max(scores // len(rows) // 128, 1) * 128)
        ids = torch.cat([score(chunk, stored.T).topk(k).indices for chunk in chunks])
        torch.cuda.synchronize()
        return ids

    def seconds(scores: int) -> float:
        search(queries, 10, scores)
        start = time.perf_counter()
        search(queries, 10, scores)
        return time.perf_counter() - start

    return functools.partial(search, scores=min(_CHUNK_SCORES, key=seconds))


def _ours(rows: Any, metric: str) -> Callable[[Any, int], Any]:
    index = nearkin.Index(rows, metric=metric, copy=False, device="cuda")
    return lambda queries, k: index.search(queries, k).ids


def _true_distances(queries: Any, rows: Any, metric: str) -> Any:
    import torch

    queries, rows = queries.double(), rows.double()
    if metric == "inner_product":
        return -queries @ rows.T
    if metric == "cosine":
        queries, rows = map(torch.nn.functional.normalize, (queries, rows))
    return torch.cdist(queries, rows, compute_mode="donot_use_mm_for_euclid_dist")


def _case(kind: str, count: int, columns: int, metric: str, every_job: bool) -> Case:
    try:
        open_device("cuda")
    except nearkin.InputError as lack:
        raise Unavailable(str(lack)) from lack
    import torch

    both = data.made(kind, count, columns, QUERIES).astype(np.float32)
    rows, queries = (torch.tensor(part, device="cuda") for part in (both[QUERIES:], both[:QUERIES]))
    distances = _true_distances(queries[:GRADED], rows, metric).cpu().numpy()

    def job(asked: Any, k: int) -> Job:
        grade = grader(distances[: len(asked)], k)
        return Job(lambda search: search(asked, k), lambda ids: grade(torch.as_tensor(ids).cpu()))

    jobs = {"k=10": job(queries, 10)}
    if every_job:
        jobs["k=10, from the host"] = job(both[:QUERIES], 10)
        jobs |= {"k=100": job(queries, 100), "one query": job(queries[:1], 10)}
    contenders = {US: lambda: _ours(rows, metric)}
    for precision in "float32", "TF32", "float16":
        contenders[precision] = functools.partial(_pytorch, rows, queries, metric, precision)
    return Case(contenders, jobs, on_processor=False)


def _named(
    kind: str, count: int, columns: int, metric: str = "euclidean", every_job: bool = False
) -> tuple[str, Callable[[], Case]]:
    name = f"{kind}, {count:,} x {columns}" + f", {metric}" * (metric != "euclidean")
    return name, functools.partial(_case, kind, count, columns, metric, every_job)


CASES = dict(
    [
        _named("normal", 1_000_000, 128, every_job=True),
        _named("normal", 100_000, 768, every_job=True),
        _named("normal", 100_000, 128, every_job=True),
        _named("normal", 200_000, 384, "cosine"),
        _named("normal", 300_000, 96, "inner_product"),
        _named("normal", 500_000, 3),
        _named("normal", 30_000, 1536),
        _named("outliers", 150_000, 200),
        _named("clusters", 150_000, 64),
        _named("unscaled", 150_000, 50),
        _named("heavy tails", 150_000, 32),
        _named("repeats", 150_000, 256),
    ]
)
