# Replicas of `cubby serve`. See docs/kubernetes.md, and make the Secret from secret.yaml first.
apiVersion: v1
kind: Service
metadata:
  name: cubby
spec:
  selector:
    app.kubernetes.io/name: cubby
  ports:
    - {name: http, port: 5410, targetPort: http}
---
# Gives each replica the lasting name by which the others reach it.
apiVersion: v1
kind: Service
metadata:
  name: cubby-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: cubby
  ports:
    - {name: http, port: 5410, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cubby
spec:
  replicas: 3
  serviceName: cubby-peers
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      app.kubernetes.io/name: cubby
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cubby
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      # A link to the Service called cubby would be variables named CUBBY_*, which are settings.
      enableServiceLinks: false
      # The pause container then reaps what a stopped box leaves.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 61100
        runAsGroup: 61100
        fsGroup: 61100
        # Otherwise every start would rewrite the modes of all the boxes' files.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: cubby
      containers:
        - name: cubby
          image: localhost/cubby # Your registry's name for what the Containerfile builds.
          args: [serve]
          ports:
            - {name: http, containerPort: 5410}
          envFrom:
            - secretRef: {name: cubby}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: CUBBY_STATE, value: /var/lib/cubby/state}
            - {name: CUBBY_LISTEN, value: "0.0.0.0:5410"}
            - {name: CUBBY_REPLICA, value: "$(POD_NAME).cubby-peers:5410"}
            - {name: CUBBY_PEER, value: "cubby-0.cubby-peers:5410,cubby-1.cubby-peers:5410"}
            # Well below the limit, at which the kernel would kill the service with its boxes.
            - {name: CUBBY_TOTAL_MEMORY, value: 2560M}
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # The kernel mounts a box's /proc only if this one is uncovered.
            procMount: Unmasked
            seccompProfile: {type: Localhost, localhostProfile: cubby/seccomp.json}
            # Remove this line for nodes without AppArmor.
            appArmorProfile: {type: Localhost, localhostProfile: cubby-container}
          volumeMounts:
            - {name: state, mountPath: /var/lib/cubby}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cubby
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cubby
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cubby
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: cubby
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: cubby
        - podSelector:
            matchLabels:
              cubby-client: "true"
      ports:
        - {port: 5410}
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: cubby
      ports:
        - {port: 5410}
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # The boxes' way out, through the proxy, which refuses these ranges too.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: "2000::/3"
      ports:
        - {port: 80}
        - {port: 443}
