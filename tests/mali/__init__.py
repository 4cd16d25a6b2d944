# SPDX-License-Identifier: GPL-2.0
"""Checks against Arm's real Mali driver, which the user supplies as a built module."""
