# Three nodes behind HAProxy, at http://lapse:8080. Kubernetes 1.30 or later, for the preStop sleep.
# README.md has the commands that make the image, the Secret and the ConfigMap.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lapse
spec:
  replicas: 3
  serviceName: lapse-nodes
  podManagementPolicy: Parallel
  # A node that left the ring must not rejoin it with its old entries.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lapse}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause, the 5 s that Lapse may take to stop, and some to spare.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        # Otherwise every start would open the journal's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lapse}
      containers:
        - name: lapse
          image: lapse:0.1.0
          env:
            - {name: LAPSE_TOKEN_FILE, value: /secrets/token}
            - {name: LAPSE_DATA_DIR, value: /data/journal}
            - {name: LAPSE_LOG_FORMAT, value: json}
          ports: [{name: http, containerPort: 8080}]
          # Lapse sizes its memory, connections and threads to the limits.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}
          # /healthz answers while the journal loads, so a slow start needs no probe of its own.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          # Go on serving until every machine has heard that this pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: lapse, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lapse
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
---
# Lists the pods, for Prometheus among others.
apiVersion: v1
kind: Service
metadata:
  name: lapse-nodes
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: lapse}
  ports: [{name: http, port: 8080}]
---
# HAProxy looks a node up only once. A pod's address changes and a Service's does not, so each pod
# has a Service of its own.
apiVersion: v1
kind: Service
metadata:
  name: lapse-node1
spec:
  selector: {statefulset.kubernetes.io/pod-name: lapse-0}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: Service
metadata:
  name: lapse-node2
spec:
  selector: {statefulset.kubernetes.io/pod-name: lapse-1}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: Service
metadata:
  name: lapse-node3
spec:
  selector: {statefulset.kubernetes.io/pod-name: lapse-2}
  ports: [{name: http, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapse-proxy
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: lapse-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lapse-proxy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:lts-alpine
          env:
            - {name: NODE1, value: "lapse-node1:8080"}
            - {name: NODE2, value: "lapse-node2:8080"}
            - {name: NODE3, value: "lapse-node3:8080"}
          ports: [{name: http, containerPort: 8080}]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lapse-proxy}
---
apiVersion: v1
kind: Service
metadata:
  name: lapse
spec:
  selector: {app.kubernetes.io/name: lapse-proxy}
  ports: [{name: http, port: 8080}]
