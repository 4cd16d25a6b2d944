# SPDX-License-Identifier: GPL-2.0
"""Tests that need no guest."""
