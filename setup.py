"""Builds the Cython kernels. CSMAT_CHECKED=1 adds bounds checks and AddressSanitizer."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

checked = os.environ.get("CSMAT_CHECKED") == "1"
sanitizer = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g"] if checked else []
# Reordered sums let reductions vectorise. Unlike -ffast-math, these keep NaN and infinity.
vectorise = ["-O3", "-g0", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]
flags = ["/O2"] if sys.platform == "win32" else [*vectorise, "-fno-math-errno", "-fno-wrapv"]
# These kernels loop over 16 lanes. GCC would unroll such a loop first, and then not vectorise it.
in_lanes = {"series", "quantiles"}
keep_loops = [] if sys.platform == "win32" else ["--param=max-completely-peel-times=8"]

kernels = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=flags + sanitizer + keep_loops * (source.stem in in_lanes),
        extra_link_args=sanitizer,
    )
    for source in sorted(Path("csmat").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        kernels,
        build_dir="build/checked" if checked else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
