# The webhooks and policies match only an API group that does not exist, so storing them changes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: ["", apps], resources: [pods, deployments/scale], resourceNames: [web], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "differential:{run}"}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate: "true"}}]}
rules: [{apiGroups: [nothing.example.com], resources: ["*"], verbs: [watch]}, {nonResourceURLs: [/healthz], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: runner}, {kind: User, name: nobody}, {apiGroup: rbac.authorization.k8s.io, kind: Group, name: nobodies}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "differential:{run}"}
roleRef: {kind: ClusterRole, name: no-such-role}
subjects: [{kind: ServiceAccount, name: runner, namespace: nowhere}, {kind: Group, name: nobodies}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "hooks-{run}"}
webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    failurePolicy: Ignore
    matchPolicy: Exact
    timeoutSeconds: 5
    clientConfig: {service: {namespace: nowhere, name: hooks, path: /check, port: 8443}}
    rules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [things, things/status], scope: Namespaced}]
    namespaceSelector: {matchLabels: {example.com/checked: "true"}}
    matchConditions: [{name: not-system, expression: "!request.userInfo.username.startsWith('system:')"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: "hooks-{run}"}
webhooks:
  - name: change.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    clientConfig: {url: "https://hooks.invalid/change"}
    rules: [{apiGroups: [nothing.example.com], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
    objectSelector: {matchExpressions: [{key: example.com/changed, operator: Exists}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: "policy-{run}"}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
    excludeResourceRules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [things], resourceNames: [special]}]
  matchConditions: [{name: named, expression: has(object.metadata.name)}]
  variables: [{name: replicas, expression: object.spec.replicas}]
  validations: [{expression: variables.replicas <= 5, message: too many, messageExpression: "'too many for ' + request.name", reason: Forbidden}]
  auditAnnotations: [{key: replicas, valueExpression: string(variables.replicas)}]
status: {observedGeneration: 1, typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: unknown field}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: "binding-{run}"}
spec:
  policyName: no-such-policy
  validationActions: [Deny, Audit]
  paramRef: {name: limits, namespace: nowhere, parameterNotFoundAction: Allow}
  matchResources: {matchPolicy: Exact, namespaceSelector: {matchLabels: {example.com/checked: "true"}}}
