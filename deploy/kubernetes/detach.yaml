# SPDX-License-Identifier: GPL-2.0
# Deleting the DaemonSet leaves the monitor attached. This one detaches it, on every node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dmguard-detach
  namespace: dmguard
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dmguard-detach
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dmguard-detach
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile:
          type: RuntimeDefault
        seLinuxOptions:
          type: spc_t
      initContainers:
        - name: detach
          image: dmguard
          command: [dmguard, detach]
          env:
            - name: DMGUARD_HOST_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN]
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            # For the alerts that no daemon has read, and the record of the detach.
            - {name: log, mountPath: /var/log/dmguard}
            - {name: lock, mountPath: /run/dmguard}
            - {name: pins, mountPath: /sys/fs/bpf}
      containers:
        # Ready says that this node is done.
        - name: done
          image: dmguard
          command: [sleep, infinity]
          securityContext:
            runAsUser: 60700
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: log
          hostPath: {path: /var/log/dmguard, type: DirectoryOrCreate}
        - name: lock
          hostPath: {path: /run/dmguard, type: DirectoryOrCreate}
        - name: pins
          hostPath: {path: /sys/fs/bpf, type: Directory}
