# The replication "shop", with a hot spare.  It needs the secret walferry-shop,
# with the keys source and target; see docs/operate/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: walferry-shop
data:
  config.yaml: |
    name: shop
    # The default would follow the node's CPUs, not the pod's share of them.
    jobs: 4
    log-format: json
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walferry-shop
spec:
  # The pod that holds the name's lock on the target works, and the other waits for it.
  replicas: 2
  # A third pod would find no place where there are only two nodes.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: walferry
      app.kubernetes.io/instance: shop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: walferry
        app.kubernetes.io/instance: shop
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: walferry
                  app.kubernetes.io/instance: shop
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: walferry
          image: walferry
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --standby
            - --config=/etc/walferry/config.yaml
            - --metrics-address=0.0.0.0:9788
          env:
            - name: WALFERRY_SOURCE
              valueFrom:
                secretKeyRef: {name: walferry-shop, key: source}
            - name: WALFERRY_TARGET
              valueFrom:
                secretKeyRef: {name: walferry-shop, key: target}
          ports:
            - name: metrics
              containerPort: 9788
          # A waiting spare is ready too, or a rollout would never end.
          readinessProbe:
            httpGet: {port: metrics, path: /health}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /health, which fails while a database is down: a restart would not mend that.
          livenessProbe:
            httpGet: {port: metrics, path: /metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/walferry, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: walferry-shop
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: walferry-shop
spec:
  maxUnavailable: 1
  # Otherwise a database that is down would keep nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: walferry
      app.kubernetes.io/instance: shop
