# SPDX-License-Identifier: GPL-2.0
# The monitor on every node, with the shipper beside it. See docs/kubernetes.md.
# Before you apply it, name your image (three times) and your SIEM.
apiVersion: v1
kind: Namespace
metadata:
  name: dmguard
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Some clusters, such as GKE, give this priority only to a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: dmguard
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dmguard-policy
  namespace: dmguard
data:
  policy.json: |
    {
      "mode": "audit",
      "outputs": {"journald": false}
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dmguard-ship
  namespace: dmguard
data:
  ship.json: |
    {
      "version": 1,
      "sinks": [{"name": "siem", "type": "syslog", "url": "tls://siem.invalid:6514"}]
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dmguard
  namespace: dmguard
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dmguard
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # A second daemon on a node refuses to start, so the old one goes first.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dmguard
    spec:
      # The kernel shows the daemon only the processes of its own PID namespace.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        # The shipper's user has the same number. Choose one that the nodes do not use.
        runAsGroup: 60700
        fsGroup: 60700
        seccompProfile:
          type: RuntimeDefault
        # For the folders of the host.
        seLinuxOptions:
          type: spc_t
      initContainers:
        # These are root's, or hold the files of an earlier installation. A set-group-id folder
        # gets a 0640 log.
        - name: folders
          image: dmguard
          command:
            - sh
            - -ec
            - |
              chown -hR "0:$(id -g)" /var/log/dmguard
              chmod -R g+r /var/log/dmguard
              chmod 2750 /var/log/dmguard
              chown -hR "$(id -g):$(id -g)" /var/lib/dmguard-ship
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE]
          volumeMounts:
            - {name: log, mountPath: /var/log/dmguard}
            - {name: cursors, mountPath: /var/lib/dmguard-ship}
      containers:
        - name: dmguardd
          image: dmguard
          command: [dmguardd, --policy, /etc/dmguard/policy.json]
          env:
            - &node-name
              name: DMGUARD_HOST_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # BPF, the BTF of modules, /proc/iomem and page frame numbers
                - SYSLOG # the addresses of kernel symbols
                - KILL # the holders, in contain and block mode
            # The runtimes' default profiles forbid writing beneath /sys/fs/bpf.
            appArmorProfile:
              type: Unconfined
          # The kernel's tables count as the pod's memory and grow with the node's, so no limit.
          resources:
            requests: {cpu: 20m, memory: 128Mi}
          # Alive means that it answers. A restart would not meet an unmet requirement.
          startupProbe:
            exec: &answers
              command: [sh, -c, 'dmguard status --json | grep -q ''"pid"''']
            periodSeconds: 5
            timeoutSeconds: 35
            failureThreshold: 60
          livenessProbe:
            exec: *answers
            periodSeconds: 60
            timeoutSeconds: 35
            failureThreshold: 3
          readinessProbe:
            exec:
              command: [dmguard, status]
            periodSeconds: 30
            timeoutSeconds: 35
          volumeMounts:
            - {name: policy, mountPath: /etc/dmguard, readOnly: true}
            - {name: log, mountPath: /var/log/dmguard}
            - {name: lock, mountPath: /run/dmguard}
            - {name: pins, mountPath: /sys/fs/bpf}
        - name: ship
          image: dmguard
          command: [dmguard-ship]
          env: [*node-name]
          securityContext:
            runAsUser: 60700
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: ship, mountPath: /etc/dmguard, readOnly: true}
            - {name: secrets, mountPath: /etc/credstore, readOnly: true}
            - {name: log, mountPath: /var/log/dmguard, readOnly: true}
            - {name: cursors, mountPath: /var/lib/dmguard-ship}
      volumes:
        - name: policy
          configMap: {name: dmguard-policy}
        - name: ship
          configMap: {name: dmguard-ship}
        - name: secrets
          secret: {secretName: dmguard-ship, optional: true, defaultMode: 0440}
        # The rest is the node's, so that it outlasts a pod.
        - name: log
          hostPath: {path: /var/log/dmguard, type: DirectoryOrCreate}
        - name: cursors
          hostPath: {path: /var/lib/dmguard-ship, type: DirectoryOrCreate}
        - name: lock
          hostPath: {path: /run/dmguard, type: DirectoryOrCreate}
        - name: pins
          hostPath: {path: /sys/fs/bpf, type: Directory}
