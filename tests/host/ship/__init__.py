# SPDX-License-Identifier: GPL-2.0
"""Tests of dmguard-ship. Every receiver is started here, on loopback."""
