# "walferry serve", with its API and console.  It needs the TLS secret
# walferry-server-tls; see docs/operate/kubernetes.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: walferry-server
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walferry-server
spec:
  # Only one server can have the folder, so the old pod must go before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: walferry-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: walferry-server
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the tokens and the configs to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: walferry
          image: walferry
          imagePullPolicy: IfNotPresent
          args:
            - serve
            # A subfolder, since the volume's top belongs to root and cannot be made private.
            - --dir=/var/lib/walferry/server
            - --listen=0.0.0.0:8543
            - --tls-cert=/etc/walferry/tls/tls.crt
            - --tls-key=/etc/walferry/tls/tls.key
            - --allow-host=walferry-server,walferry-server.$(NAMESPACE),walferry-server.$(NAMESPACE).svc,walferry-server.$(NAMESPACE).svc.cluster.local
            - --log-format=json
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: https
              containerPort: 8543
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /health}
            periodSeconds: 5
            timeoutSeconds: 5
          # Slow to give up, since a restart ends every replication and job in the pod.
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/walferry}
            - {name: tls, mountPath: /etc/walferry/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: walferry-server
        - name: tls
          secret:
            secretName: walferry-server-tls
            defaultMode: 0440
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: walferry-server
spec:
  selector:
    app.kubernetes.io/name: walferry-server
  ports:
    - name: https
      port: 8543
      targetPort: https
