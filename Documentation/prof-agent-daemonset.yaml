# prof agent on every node. No image is published: build one that has prof and, for --push, libcurl.
# Each node keeps its history in /var/lib/prof-agent. To read it:
#   kubectl -n prof exec POD -- prof report -i /var/lib/prof-agent --since '10m ago' --sort cgroup,sym
apiVersion: v1
kind: Namespace
metadata:
  name: prof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: prof-agent
  namespace: prof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: prof-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: prof-agent
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example.com/prof:0.1.0
          command: [prof, agent, --dir, /var/lib/prof-agent, --host-root, /host]
          # For a store, with the token in the secret below:
          # args: [--push, "http://pyroscope.monitoring:4040", --push-label, "host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: PROF_PUSH_TOKEN
              valueFrom:
                secretKeyRef:
                  name: prof-push
                  key: token
                  optional: true
          securityContext:
            # Capabilities are not enough: only a privileged container sees the node's cgroups by their real paths.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            # No CPU limit, since a throttled agent loses samples.
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
          volumeMounts:
            - name: history
              mountPath: /var/lib/prof-agent
            - name: logs
              mountPath: /host/var/log
              readOnly: true
      volumes:
        - name: history
          hostPath:
            path: /var/lib/prof-agent
            type: DirectoryOrCreate
        - name: logs
          hostPath:
            path: /var/log
            type: Directory
