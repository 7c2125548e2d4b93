# An application with the router as its native sidecar. See docs/deployment.md.
# It is a StatefulSet so that a pod that is replaced gets its store back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 1
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # The application's time to stop, and after that the router's drain_timeout.
      terminationGracePeriodSeconds: 45
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: router
          image: wasmrouter
          # This makes it a sidecar: it starts before the application and stops after it.
          restartPolicy: Always
          ports:
            - {name: router-admin, containerPort: 9797}
          startupProbe:
            httpGet: {path: /healthz, port: 9797}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: 9797}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9797}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: such a mount never sees an update.
            - {name: router-config, mountPath: /etc/router, readOnly: true}
            - {name: router-data, mountPath: /data}
      containers:
        - name: app
          image: app
          env:
            - {name: ORDERS_URL, value: "http://127.0.0.1:8484/queues/orders"}
      volumes:
        - name: router-config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: router}
              - secret: {name: router}
  volumeClaimTemplates:
    - metadata:
        name: router-data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  clusterIP: None
  selector: {app: app}
  ports:
    - {name: router-admin, port: 9797}
