# Replicas that share a store on JetStream. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  replicas: 3
  # A new pod has joined, and had the time to take partitions, before an old one leaves.
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: router}
  template:
    metadata:
      labels: {app: router}
    spec:
      # Longer than the router's drain_timeout, so that it hands its partitions over.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 65532
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: router}
      containers:
        - name: router
          image: wasmrouter
          ports:
            - {name: router-admin, containerPort: 9797}
          startupProbe:
            httpGet: {path: /healthz, port: 9797}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 9797}
            timeoutSeconds: 5
          # A replica that stands by is ready too.
          readinessProbe:
            httpGet: {path: /readyz, port: 9797}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: such a mount never sees an update.
            - {name: router-config, mountPath: /etc/router, readOnly: true}
            # Only for compiled filters and the admin token.
            - {name: router-cache, mountPath: /data}
      volumes:
        - name: router-cache
          emptyDir: {}
        - name: router-config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: router}
              - secret: {name: router}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router
spec:
  maxUnavailable: 1
  # No pod is ready while JetStream is down, which must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: router}
