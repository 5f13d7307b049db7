"""Put every library at its best on this processor, and say what that came to."""

import importlib.metadata
import os

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
lazy from sklearn.utils.parallel import _get_threadpool_controller

_AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "AVX2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
_REPORTED = {"numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu"}
_REPORTED |= {"pykdtree", "rabitqlib", "scann", "hnswlib"}


def set_up_libraries(avx2_alone: bool) -> None:
    """FAISS's own OpenBLAS misreads new processors, and then runs up to five times slower."""
    features = get_host_cpu_features()
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if avx2_alone:
        os.environ.update(_AVX2_ALONE)
    elif features.get("avx512bw"):
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif features.get("avx2"):
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    # If scikit-learn sees that OpenBLAS, it leaves NumPy's unlimited within its own threads, and
    # runs up to 20 times slower. It looks only once.
    _get_threadpool_controller()


def describe_machine() -> str:
    """Name the processor, the versions and the thread pools that were loaded."""
    from threadpoolctl import threadpool_info

    from benchmarks.peak import peak_products_per_second
    from nearkin.kernels.instructions import CHOSEN
    from nearkin.kernels.threads import thread_count

    installed = importlib.metadata.distributions()
    versions = sorted(f"{d.name} {d.version}" for d in installed if d.name in _REPORTED)
    lines = [
        f"{get_host_cpu_name()}, {thread_count()} threads, {CHOSEN.name} tiles with a peak of "
        f"{peak_products_per_second() / 1e9:,.0f} billion products a second",
        ", ".join(versions),
    ]
    for pool in threadpool_info():
        kernels = f", {pool['architecture']} kernels" if "architecture" in pool else ""
        lines.append(
            f"{pool['prefix']} {pool['version'] or ''}: {pool['num_threads']} threads{kernels}"
        )
    return "\n".join(lines)
