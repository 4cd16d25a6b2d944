# SPDX-License-Identifier: GPL-2.0
# Required: the image that you built from deploy/Containerfile.
image: ""
# audit, contain or block.
mode: audit
# The policy's other keys. See docs/policy.md.
policy:
  outputs: {journald: false}
# Required: as in ship.json. Files are named by their keys in the Secret dmguard-ship.
sinks: []
# Further labels that a node must have.
nodeSelector: {}
