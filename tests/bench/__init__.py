# SPDX-License-Identifier: GPL-2.0
"""What the monitor costs, in guest instructions."""
