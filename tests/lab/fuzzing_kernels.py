# SPDX-License-Identifier: GPL-2.0
"""Kernels for fuzzing. Both have the kit's fragment, KCOV and fault injection."""

from pathlib import Path

from lab.built_kernel import BUILT_OPTIONS, SMALL_OPTIONS, BuiltKernel

COVERAGE = Path(__file__).with_name("coverage.config")
FUZZING = BuiltKernel(*BUILT_OPTIONS, COVERAGE)
CHECKED = BuiltKernel(*SMALL_OPTIONS, COVERAGE, Path(__file__).with_name("kasan.config"))
