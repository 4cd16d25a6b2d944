# SPDX-License-Identifier: GPL-2.0
"""Fuzzing under Syzkaller: the reports in the kernel log, the resilient daemon and the kit."""
