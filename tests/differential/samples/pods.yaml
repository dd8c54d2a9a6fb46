apiVersion: v1
kind: Pod
metadata:
  name: containers
  labels: {app: web, example.com/tier: front}
  annotations: {example.com/note: text, controller.kubernetes.io/pod-deletion-cost: "5"}
spec:
  restartPolicy: Always
  terminationGracePeriodSeconds: 20
  activeDeadlineSeconds: 600
  nodeName: node-1
  initContainers:
    - {name: setup, image: "busybox:1", command: [sh, -c], args: ["true"], workingDir: /work}
    - name: sidecar
      image: proxy
      restartPolicy: Always
      startupProbe: {grpc: {port: 9000, service: health}, failureThreshold: 30, terminationGracePeriodSeconds: 5}
      resources: {requests: {cpu: 50m}, limits: {cpu: 100m}}
  containers:
    - name: web
      image: nginx:1.27
      imagePullPolicy: Always
      terminationMessagePolicy: FallbackToLogsOnError
      ports:
        - {name: http, containerPort: 80, protocol: TCP}
        - {name: dns, containerPort: 53, hostPort: 5353, hostIP: 192.0.2.1, protocol: UDP}
      env:
        - {name: MODE, value: fast}
        - {name: POD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
        - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {containerName: web, resource: limits.memory, divisor: 1Mi}}}
        - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour, optional: true}}}
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}
      envFrom: [{prefix: APP_, configMapRef: {name: settings}}, {secretRef: {name: keys, optional: false}}]
      resources:
        requests: {cpu: 250m, memory: 64Mi, ephemeral-storage: 1Gi}
        limits: {cpu: "1", memory: 128Mi, example.com/gpu: "1", hugepages-2Mi: 4Mi}
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: HTTPS, httpHeaders: [{name: X-Probe, value: live}]}
        initialDelaySeconds: 3
        periodSeconds: 5
        timeoutSeconds: 2
      readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
      lifecycle: {postStart: {exec: {command: [touch, /ready]}}, preStop: {sleep: {seconds: 5}}}
    - {name: shell, image: busybox, stdin: true, tty: true}
status:
  phase: Running
  observedGeneration: 1
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"}]
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIP: 198.51.100.7
  podIPs: [{ip: 198.51.100.7}, {ip: "2001:db8::7"}]
  startTime: "2024-01-01T00:00:00Z"
  initContainerStatuses:
    - {name: setup, image: busybox, imageID: "", ready: true, restartCount: 0, state: {terminated: {exitCode: 0, reason: Completed}}}
    - {name: sidecar, image: proxy, imageID: "", ready: true, started: true, restartCount: 0, state: {running: {}}}
  containerStatuses:
    - name: web
      image: nginx
      imageID: id
      ready: true
      restartCount: 1
      state: {running: {startedAt: "2024-01-01T00:00:00Z"}}
      resources: {requests: {cpu: 250m}}
      user: {linux: {uid: 1000, gid: 1000}}
    - {name: shell, image: busybox, imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: CrashLoopBackOff}}}
---
apiVersion: v1
kind: Pod
metadata: {name: scheduling, labels: {app: web, track: stable}}
onlyWith: {DynamicResourceAllocation: [status.resourceClaimStatuses]}
spec:
  containers: [{name: main, image: app, resources: {claims: [{name: gpu, request: first}], requests: {cpu: 100m}}}]
  resources: {requests: {cpu: 500m}, limits: {cpu: "2", memory: 1Gi}}
  resourceClaims: [{name: gpu, resourceClaimName: shared}, {name: nic, resourceClaimTemplateName: nics}]
  priorityClassName: system-cluster-critical
  schedulerName: custom
  schedulingGates: [{name: example.com/quota}]
  readinessGates: [{conditionType: example.com/ready}]
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
    - {key: example.com/down, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [a, b]}, {key: cores, operator: Gt, values: ["4"]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-9]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 10, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {matchLabels: {app: cache}}, namespaces: [shared], matchLabelKeys: [track]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
            namespaceSelector: {}
            mismatchLabelKeys: [tenant]
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
      matchLabelKeys: [track]
      nodeAffinityPolicy: Honor
      nodeTaintsPolicy: Ignore
status:
  nominatedNodeName: node-2
  resourceClaimStatuses: [{name: nic, resourceClaimName: nics-1}]
---
apiVersion: v1
kind: Pod
metadata: {name: security}
spec:
  os: {name: linux}
  restartPolicy: OnFailure
  serviceAccountName: runner
  automountServiceAccountToken: false
  imagePullSecrets: [{name: registry}]
  hostname: box
  subdomain: boxes
  shareProcessNamespace: true
  hostUsers: false
  hostAliases: [{ip: 192.0.2.5, hostnames: [db.example.com]}]
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    runAsNonRoot: true
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxOptions: {level: "s0:c1"}
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: RuntimeDefault}
    sysctls: [{name: net.core.somaxconn, value: "1024"}]
  containers:
    - name: main
      image: app:2
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        procMount: Unmasked
        seccompProfile: {type: Localhost, localhostProfile: profiles/app.json}
        appArmorProfile: {type: Localhost, localhostProfile: app}
---
apiVersion: v1
kind: Pod
metadata: {name: volumes}
spec:
  restartPolicy: Never
  hostNetwork: true
  serviceAccountName: runner
  dnsPolicy: ClusterFirstWithHostNet
  containers:
    - name: main
      image: app:2
      ports: [{containerPort: 8080}]
      securityContext: {privileged: true}
      volumeDevices: [{name: data, devicePath: /dev/data}]
      volumeMounts:
        - {name: scratch, mountPath: /scratch, subPath: part}
        - {name: host, mountPath: /host, mountPropagation: Bidirectional}
        - {name: settings, mountPath: /etc/app, readOnly: true, recursiveReadOnly: IfPossible}
        - {name: keys, mountPath: /keys, subPathExpr: $(POD)}
  volumes:
    - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
    - {name: host, hostPath: {path: /var/log, type: Directory}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: settings, configMap: {name: settings, defaultMode: 288, items: [{key: a, path: dir/a, mode: 256}]}}
    - {name: keys, secret: {secretName: keys, optional: true}}
    - name: facts
      downwardAPI:
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: cpu, resourceFieldRef: {containerName: main, resource: limits.cpu, divisor: 1m}}
    - name: all
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: api, expirationSeconds: 3600}
          - configMap: {name: roots, items: [{key: ca.crt, path: ca.crt}]}
          - secret: {name: keys, items: [{key: key, path: key}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
    - {name: driver, csi: {driver: csi.example.com, volumeAttributes: {size: small}, nodePublishSecretRef: {name: keys}}}
    - {name: share, nfs: {server: nfs.example.com, path: /exports}}
    - name: temporary
      ephemeral:
        volumeClaimTemplate:
          metadata: {labels: {app: web}}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: old-volumes}
template:
  metadata: {labels: {app: old}}
  spec:
    containers: [{name: main, image: app}]
    volumes:
      - {name: a, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1}}
      - {name: b, fc: {targetWWNs: ["500a0982991b8dc5"], lun: 2}}
      - {name: c, rbd: {monitors: ["192.0.2.1:6789"], image: disk}}
      - {name: d, awsElasticBlockStore: {volumeID: vol-1, partition: 1}}
      - {name: e, gcePersistentDisk: {pdName: disk}}
      - {name: f, azureFile: {secretName: keys, shareName: share}}
      - {name: g, flexVolume: {driver: example/disk, options: {size: small}}}
      - {name: h, gitRepo: {repository: repo, directory: src}}
      - {name: i, cephfs: {monitors: ["192.0.2.1:6789"]}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: windows}
template:
  spec:
    os: {name: windows}
    hostNetwork: true
    securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpecName: spec}}
    containers: [{name: main, image: app}]
