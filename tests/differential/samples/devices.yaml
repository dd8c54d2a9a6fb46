apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: "gpu-{run}"}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpus}
spec:
  devices:
    requests:
      - name: first
        exactly:
          deviceClassName: gpu
          allocationMode: ExactCount
          count: 2
          selectors: [{cel: {expression: "device.attributes['gpu.example.com'].model == 'large'"}}]
      - {name: second, firstAvailable: [{name: large, deviceClassName: gpu, allocationMode: All}, {name: small, deviceClassName: gpu}]}
    constraints: [{requests: [first, second/large], matchAttribute: gpu.example.com/numa}]
    config: [{requests: [first], opaque: {driver: gpu.example.com, parameters: {sharing: time}}}]
status:
  allocation:
    devices:
      results: [{request: first, driver: gpu.example.com, pool: node-1, device: gpu-0}, {request: second/small, driver: gpu.example.com, pool: node-1, device: gpu-1}]
      config: [{source: FromClaim, requests: [first], opaque: {driver: gpu.example.com, parameters: {sharing: time}}}]
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [node-1]}]}]}
  reservedFor: [{resource: pods, name: web, uid: 0a1b}]
  devices:
    - driver: gpu.example.com
      pool: node-1
      device: gpu-0
      data: {temperature: 40}
      networkData: {interfaceName: eth1, ips: [198.51.100.7/24], hardwareAddress: "00:00:5e:00:53:01"}
      conditions: [{type: Ready, status: "True", reason: Configured, message: "", lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpus}
spec:
  metadata: {labels: {app: web}, annotations: {example.com/note: text}}
  spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: "node-{run}"}
spec:
  driver: gpu.example.com
  nodeName: no-such-node
  pool: {name: rack/node-1, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {model: {string: large}, example.com/numa: {int: 0}, shared: {bool: false}, firmware: {version: 1.2.3}}
      capacity: {memory: {value: 16Gi}}
    - {name: gpu-1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: "rack-{run}"}
spec:
  driver: nic.example.com
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [none]}]}]}
  pool: {name: rack, generation: 0, resourceSliceCount: 2}
