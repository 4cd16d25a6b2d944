# SPDX-License-Identifier: GPL-2.0
"""Bugs and their controls, played against the test driver."""
