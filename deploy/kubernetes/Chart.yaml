# SPDX-License-Identifier: GPL-2.0
apiVersion: v2
name: dmguard
description: Detects and blocks physical-page use-after-free on every node
version: 0.1.0
kubeVersion: ">=1.30.0-0"
