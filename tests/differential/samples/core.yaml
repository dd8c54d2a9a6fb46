apiVersion: v1
kind: ConfigMap
metadata: {name: settings, finalizers: [example.com/keep]}
data: {colour: blue, app.properties: a=b}
binaryData: {logo.png: AAEC}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {colour: blue}
---
apiVersion: v1
kind: Secret
metadata: {name: opaque}
data: {token: c2VjcmV0}
stringData: {password: plain}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
immutable: true
data: {tls.crt: Y2VydA==, tls.key: a2V5}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/basic-auth
stringData: {username: me}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
data: {ssh-privatekey: a2V5}
---
apiVersion: v1
kind: Secret
metadata: {name: account, annotations: {kubernetes.io/service-account.name: runner}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: runner}
automountServiceAccountToken: false
secrets: [{name: account}]
imagePullSecrets: [{name: registry}]
---
apiVersion: v1
kind: Namespace
metadata: {name: "sample-{run}", labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/enforce-version: latest}}
spec: {finalizers: [example.com/cleanup]}
status: {phase: Active, conditions: [{type: NamespaceContentRemaining, status: "False"}]}
---
apiVersion: v1
kind: Node
metadata: {name: "node-{run}", labels: {kubernetes.io/os: linux, node-role.kubernetes.io/worker: ""}}
spec:
  podCIDR: 198.51.100.0/24
  podCIDRs: [198.51.100.0/24, "2001:db8:2::/64"]
  providerID: example://node-1
  unschedulable: true
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
status:
  capacity: {cpu: "4", memory: 8Gi, pods: "110", example.com/gpu: "1"}
  allocatable: {cpu: 3500m, memory: 7Gi, pods: "110"}
  addresses: [{type: InternalIP, address: 192.0.2.1}, {type: Hostname, address: node-1}]
  conditions: [{type: Ready, status: "True"}]
  images: [{names: [nginx], sizeBytes: 1000}]
---
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {apiVersion: v1, kind: Pod, name: web, namespace: "differential-{run}", fieldPath: "spec.containers{web}"}
reason: Started
message: Started the container
type: Normal
count: 2
source: {component: kubelet, host: node-1}
firstTimestamp: "2024-01-01T00:00:00Z"
lastTimestamp: "2024-01-01T00:01:00Z"
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: web.2}
eventTime: "2024-01-01T00:00:00.000000Z"
regarding: {apiVersion: v1, kind: Pod, name: web, namespace: "differential-{run}"}
related: {kind: Node, name: node-1}
action: Binding
reason: Scheduled
note: Assigned to node-1
type: Normal
reportingController: example.com/scheduler
reportingInstance: scheduler-1
series: {count: 2, lastObservedTime: "2024-01-01T00:01:00.000000Z"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      min: {cpu: 100m, memory: 16Mi}
      max: {cpu: "2", memory: 1Gi, example.com/gpu: "2"}
      default: {cpu: 500m}
      defaultRequest: {cpu: 200m}
      maxLimitRequestRatio: {cpu: "4"}
    - {type: Pod, max: {cpu: "4"}}
    - {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 10Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: counts}
spec: {hard: {pods: "10", requests.cpu: "4", limits.memory: 8Gi, services.nodeports: "2", count/jobs.batch: "5", requests.storage: 1Ti}}
status: {hard: {pods: "10", limits.memory: 8Gi}, used: {pods: "1", limits.memory: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: scoped}
spec:
  hard: {pods: "10", cpu: "4"}
  scopes: [NotTerminating, NotBestEffort]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}, {scopeName: Terminating, operator: Exists}]}
