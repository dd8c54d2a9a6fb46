needsGate: ImageVolume
apiVersion: v1
kind: Pod
metadata: {name: image-volume}
spec:
  containers: [{name: app, image: app, volumeMounts: [{name: model, mountPath: /model}]}]
  volumes: [{name: model, image: {reference: "example.test/model:1", pullPolicy: Never}}]
---
needsGate: ContainerRestartRules
apiVersion: v1
kind: Pod
metadata: {name: restart-rules}
spec:
  restartPolicy: Never
  initContainers: [{name: setup, image: setup, restartPolicy: OnFailure}]
  containers:
  - name: app
    image: app
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
---
needsGate: EnvFiles
apiVersion: v1
kind: Pod
metadata: {name: env-file}
spec:
  containers:
  - {name: app, image: app, env: [{name: A, valueFrom: {fileKeyRef: {volumeName: shared, path: a.env, key: A, optional: true}}}]}
  volumes: [{name: shared, emptyDir: {}}]
---
needsGate: HostnameOverride
apiVersion: v1
kind: Pod
metadata: {name: host-name}
spec:
  hostnameOverride: a.example.test
  containers: [{name: app, image: app}]
---
needsGate: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: "policy-{run}"}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
  matchConditions: [{name: named, expression: has(object.metadata.name)}]
  variables: [{name: replicas, expression: object.spec.replicas}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: "Object{spec: Object.spec{replicas: variables.replicas}}"}
  - patchType: JSONPatch
    jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/spec/paused'}]"}
---
needsGate: MutatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: "binding-{run}"}
spec:
  policyName: no-such-policy
  paramRef: {name: limits, namespace: nowhere, parameterNotFoundAction: Allow}
  matchResources:
    matchPolicy: Exact
    resourceRules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
