apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: "request-{run}"}
spec:
  signerName: example.com/signer
  expirationSeconds: 3600
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlISE1HOENBUUF3RFRFTE1Ba0dBMVVFQXd3Q2JXVXdXVEFUQmdjcWhrak9QUUlCQmdncWhrak9QUU1CQndOQwpBQVRYVnN1UGdqMUJ1TzJLck5RTFowOGlxZGNRSklKMXJBeklRMHhlMkFweXk1alhCT0EyY213bklLTEtsejhtClM4Y2pSYzM1RXptaCtjWGVuL1lIREZ3RG9BQXdDZ1lJS29aSXpqMEVBd0lEU0FBd1JRSWdSL3dubnRnd2cxV0gKRFoydmhpcWVPT2pQTlNuNWJtcCt0YXdWY3FpNjVtRUNJUUNPR2VnNmpydWJqWk5qZDlwVEU5aEJrOElnbSsxSwpqb0xVTXpsUVpHQVM5UT09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
status: {conditions: [{type: Failed, status: "True", reason: Refused, message: "no"}]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: "high-{run}"}
value: 1000
description: For urgent work
preemptionPolicy: Never
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: me, leaseDurationSeconds: 15, leaseTransitions: 2, acquireTime: "2024-01-01T00:00:00.000000Z", renewTime: "2024-01-01T00:00:10.500000Z"}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: "sandbox-{run}"}
handler: runsc
overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
dryRunOnly: true
metadata: {name: v1.nothing.example.com}
spec: {group: nothing.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, insecureSkipTLSVerify: true, service: {namespace: nowhere, name: api, port: 8443}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
dryRunOnly: true
metadata: {name: "flow-{run}"}
spec:
  priorityLevelConfiguration: {name: workload-low}
  matchingPrecedence: 500
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: User, user: {name: nobody}}
        - {kind: Group, group: {name: nobodies}}
        - {kind: ServiceAccount, serviceAccount: {namespace: nowhere, name: "*"}}
      resourceRules: [{verbs: [get, list], apiGroups: [""], resources: [pods], namespaces: [nowhere], clusterScope: true}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/healthz, /metrics/*]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
dryRunOnly: true
metadata: {name: "level-{run}"}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 20
    borrowingLimitPercent: 50
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 20}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
dryRunOnly: true
metadata: {name: things.nothing.example.com}
spec:
  group: nothing.example.com
  scope: Namespaced
  names: {plural: things, singular: thing, kind: Thing, shortNames: [th], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      additionalPrinterColumns: [{name: Size, type: string, jsonPath: .spec.size}]
      selectableFields: [{jsonPath: .spec.size}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [size]
              x-kubernetes-validations: [{rule: self.replicas <= 10, message: too many}]
              properties:
                size: {type: string, enum: [small, large], maxLength: 5}
                replicas: {type: integer, minimum: 0, default: 1}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
