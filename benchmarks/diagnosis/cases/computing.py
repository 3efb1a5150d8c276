"""One host has more to compute."""

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.workloads import (
    BATCHES,
    ENCRYPT,
    GO,
    INVOICES,
    JVM,
    MPI,
    NODE,
    SORT,
    XZ,
    alone,
    without_root,
)

CASES = [
    Case(
        "xz-level-in-environment",
        XZ,
        lambda host: host.setenv(XZ_DEFAULTS="-5"),
        Truth("slow-host", "cpu", "lzma|XZ_DEFAULTS"),
    ),
    Case(
        "sort-in-a-locale",
        without_root(SORT),
        lambda host: host.setenv(LOCPATH="/run/bed/data", LC_ALL="en_US"),
        Truth("slow-host", "cpu", "strcoll|LC_ALL"),
        needs=["locale"],
    ),
    Case(
        "sort-with-preloaded-library",
        SORT,
        lambda host: host.wrap("sort", "env LD_PRELOAD=/run/bed/data/libcompat.so"),
        Truth("slow-host", "cpu", "memcmp|libcompat"),
        needs=["libcompat.so"],
    ),
    Case(
        "node-with-long-input",
        NODE,
        lambda host: host.write("/tmp/etc/addresses", "ab" * 1500 + "@example.org"),
        Truth("slow-host", "cpu", "countRepeats"),
    ),
    Case(
        "mpi-rank-with-more-sweeps",
        MPI,
        lambda host: host.write("/tmp/etc/sweeps", "6"),
        Truth("slow-host", "cpu", "relax_cells"),
        against="healthy",
    ),
    Case(
        "mpi-refinement-that-moves",
        MPI,
        lambda host: host.write("/tmp/etc/refined_third", str(THREE.index(host.name))),
        Truth("imbalance", "cpu", "refine_mesh"),
        against="healthy",
    ),
    Case(
        "jvm-small-heap",
        JVM,
        lambda host: host.setenv(JAVA_TOOL_OPTIONS="-Xmx46m"),
        Truth("slow-host", "gc", "JAVA_TOOL_OPTIONS|Xmx|G1|GC"),
    ),
    Case(
        "go-eager-collector",
        without_root(GO),
        lambda host: host.setenv(GOGC="10"),
        Truth("slow-host", "gc", r"GOGC|runtime\.(gc|scan|mark|grey|findObject)"),
    ),
    Case(
        "openssl-without-aes-instructions",
        without_root(ENCRYPT),
        lambda host: host.setenv(OPENSSL_ia32cap="~0x200020000000000"),
        Truth("slow-host", "cpu", "(?i)aes|libcrypto|ia32cap"),
    ),
    Case(
        "node-small-young-generation",
        BATCHES,
        lambda host: host.setenv(NODE_OPTIONS="--max-semi-space-size=1"),
        Truth("slow-host", "gc", "NODE_OPTIONS|semi-space|Scaveng|Heap::|GC|Garbage"),
    ),
    Case(
        "python-tracing-allocations",
        without_root(INVOICES),
        lambda host: host.setenv(PYTHONTRACEMALLOC="1"),
        Truth("slow-host", "cpu", "(?i)tracemalloc|Py_hashtable|Addr2Line|render_invoice"),
    ),
    Case(
        "python-collects-each-batch",
        INVOICES,
        lambda host: host.write("/tmp/etc/collect_each_batch", ""),
        Truth("slow-host", "gc", "release_memory|(?i:gc)|collect|traverse|visit_"),
    ),
    Case(
        "go-alone-near-memory-limit",
        alone(GO),
        lambda host: host.setenv(GOMEMLIMIT="12MiB"),
        Truth("bottleneck", "gc", r"GOMEMLIMIT|runtime\.(gc|scan|mark|grey|findObject)"),
        against="healthy",
    ),
]
