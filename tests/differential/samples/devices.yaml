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
onlyWith:
  DRAPrioritizedList: [spec.devices.requests.1, spec.devices.constraints.0.requests.1, status.allocation.devices.results.1]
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
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: "shared-{run}"}
needsGate: DRAConsumableCapacity
spec:
  driver: nic.example.com
  allNodes: true
  pool: {name: shared, generation: 1, resourceSliceCount: 1}
  devices:
    - name: nic-0
      taints: [{key: example.com/worn, value: much, effect: NoExecute, timeAdded: "2024-01-01T00:00:00Z"}]
      bindsToNode: true
      bindingConditions: [example.com/attached]
      bindingFailureConditions: [example.com/failed]
      allowMultipleAllocations: true
      capacity:
        bandwidth: {value: 10G, requestPolicy: {default: 2G, validRange: {min: 1G, max: 8G, step: 1G}}}
        queues: {value: "16", requestPolicy: {default: "2", validValues: ["1", "2", "8"]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: "parts-{run}"}
needsGate: DRAPartitionableDevices
spec:
  driver: gpu.example.com
  perDeviceNodeSelection: true
  pool: {name: parts, generation: 1, resourceSliceCount: 1}
  sharedCounters: [{name: gpu-0, counters: {memory: {value: 16Gi}}}]
  devices:
    - {name: half, nodeName: no-such-node, consumesCounters: [{counterSet: gpu-0, counters: {memory: {value: 8Gi}}}]}
    - {name: anywhere, allNodes: true}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shares}
needsGate: DRAConsumableCapacity
spec:
  devices:
    requests:
      - name: nic
        exactly:
          deviceClassName: nic
          capacity: {requests: {bandwidth: 1G}}
          tolerations: [{key: example.com/worn, operator: Equal, value: much, effect: NoExecute, tolerationSeconds: 5}]
    constraints: [{distinctAttribute: nic.example.com/card}]
status:
  allocation:
    allocationTimestamp: "2024-01-01T00:00:00Z"
    devices:
      results:
        - request: nic
          driver: nic.example.com
          pool: shared
          device: nic-0
          shareID: 0a1b2c3d-0000-4000-8000-000000000001
          consumedCapacity: {bandwidth: 1G}
          tolerations: [{key: example.com/worn, operator: Exists}]
          bindingConditions: [example.com/attached]
          bindingFailureConditions: [example.com/failed]
  devices: [{driver: nic.example.com, pool: shared, device: nic-0, shareID: 0a1b2c3d-0000-4000-8000-000000000001}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: "extended-{run}"}
needsGate: DRAExtendedResource
spec: {extendedResourceName: example.com/gpu}
---
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: "worn-{run}"}
needsGate: DRADeviceTaintRules
spec:
  deviceSelector: {driver: no-such-driver.example.com, pool: rack/node-1, device: gpu-0}
  taint: {key: example.com/worn, value: much, effect: NoSchedule}
