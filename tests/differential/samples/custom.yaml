# A sample of a custom resource follows its definition, which is in force for as long as the sample is tried.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "engines.r{run}.example.com"}
servesSamples: true
spec:
  group: r{run}.example.com
  scope: Namespaced
  names: {plural: engines, kind: Engine}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      additionalPrinterColumns:
        - {name: Ratio, type: string, jsonPath: .spec.ratio}
        - {name: Ports, type: string, jsonPath: .spec.ports}
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image]
              x-kubernetes-validations:
                - {rule: "!has(self.limit) || self.replicas <= self.limit", message: too many replicas}
              properties:
                image: {type: string, minLength: 1, maxLength: 100}
                replicas: {type: integer, minimum: 0, default: 1}
                limit: {type: integer, format: int32}
                ratio: {type: number, minimum: 0, maximum: 1}
                paused: {type: boolean}
                mode: {type: string, enum: [Fast, Safe], default: Safe}
                zone:
                  type: string
                  pattern: "^[a-z]+$"
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the zone cannot change}]
                since: {type: string, format: date-time}
                note: {type: string, nullable: true}
                surge: {x-kubernetes-int-or-string: true}
                args: {type: array, maxItems: 3, items: {type: string}}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  items:
                    type: object
                    required: [port]
                    properties:
                      port: {type: integer, minimum: 1, maximum: 65535}
                      protocol: {type: string, default: TCP}
                      name: {type: string}
                      tls: {type: object, properties: {secret: {type: string}, strict: {type: boolean, default: true}}}
                settings: {type: object, additionalProperties: {type: string}}
                selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                pools:
                  type: object
                  maxProperties: 3
                  additionalProperties:
                    type: object
                    properties: {size: {type: integer}, spare: {type: boolean, default: false}}
                backup:
                  type: object
                  nullable: true
                  required: [target]
                  properties:
                    target: {type: string}
                    keep: {type: object, properties: {days: {type: integer}}}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                replicas: {type: integer}
                phase: {type: string, enum: [Starting, Running]}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties: {type: {type: string}, status: {type: string}, reason: {type: string}}
---
apiVersion: r{run}.example.com/v1
kind: Engine
metadata: {name: full, labels: {app: engine}, finalizers: [example.com/hold]}
spec:
  image: example.com/engine:1
  replicas: 2
  limit: 5
  ratio: 0.00001
  paused: false
  mode: Fast
  zone: north
  since: "2020-01-02T03:04:05Z"
  note: null
  surge: 25%
  args: [--verbose, --port=80]
  tags: [blue, green]
  ports:
    - {port: 80, name: http}
    - {port: 443, protocol: TCP, tls: {secret: web}}
    - {port: 443, protocol: UDP}
  settings: {cache: small, log: debug}
  selector: {app: engine, tier: back}
  pools: {first: {size: 2}, second: {size: 1, spare: true}}
  backup: {target: vault, keep: {days: 7}}
  values: {enabled: true, nested: {count: 1, list: [{a: 1}, {b: null}]}}
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: made, labels: {app: engine}}, data: {a: b}}
status:
  replicas: 2
  phase: Running
  conditions: [{type: Ready, status: "True", reason: Started}, {type: Synced, status: "False"}]
---
apiVersion: r{run}.example.com/v1
kind: Engine
metadata: {name: sparse}
spec:
  image: example.com/engine:1
  tags: [blue]
  ports: [{port: 80, tls: {secret: web}}]
  settings: {cache: small}
  pools: {first: {size: 2}}
  backup: {target: vault, keep: {days: 7}}
  values: {nested: {count: 1}}
status: {conditions: [{type: Ready, status: "True"}]}
