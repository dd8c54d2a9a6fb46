apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeMode: Filesystem
  volumeName: disk-1
  selector: {matchLabels: {disk: ssd}}
  resources: {requests: {storage: 2Gi}, limits: {storage: 4Gi}}
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  currentVolumeAttributesClassName: gold
  conditions: [{type: Resizing, status: "True"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: clone}
spec:
  accessModes: [ReadWriteOncePod]
  volumeMode: Block
  dataSource: {kind: PersistentVolumeClaim, name: original}
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated, annotations: {volume.beta.kubernetes.io/storage-class: slow}}
spec:
  accessModes: [ReadWriteMany]
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
  resources: {requests: {storage: 500M}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "csi-{run}"}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: differential
  volumeAttributesClassName: gold
  mountOptions: [noatime]
  claimRef: {namespace: nowhere, name: data}
  csi:
    driver: csi.example.com
    volumeHandle: disk-1
    fsType: ext4
    volumeAttributes: {tier: gold}
    nodeStageSecretRef: {name: keys, namespace: default}
    controllerExpandSecretRef: {name: keys, namespace: default}
status: {phase: Bound, message: bound, reason: Claimed}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "local-{run}"}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: differential
  volumeMode: Block
  local: {path: /dev/disk1}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}]}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: "fast-{run}"}
provisioner: csi.example.com
parameters: {type: ssd}
reclaimPolicy: Retain
allowVolumeExpansion: true
mountOptions: [noatime]
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: "gold-{run}"}
driverName: csi.example.com
parameters: {iops: "3000"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: "{run}.example.com"}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: File
  storageCapacity: true
  requiresRepublish: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 3600}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: "node-{run}"}
spec: {drivers: [{name: csi.example.com, nodeID: node-1, topologyKeys: [example.com/zone], allocatable: {count: 16}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: zone-a}
storageClassName: fast
capacity: 100Gi
maximumVolumeSize: 10Gi
nodeTopology: {matchLabels: {zone: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: "attachment-{run}"}
spec: {attacher: csi.example.com, nodeName: node-1, source: {persistentVolumeName: disk-1}}
status: {attached: true, attachmentMetadata: {device: /dev/sdb}, detachError: {message: busy, time: "2024-01-01T00:00:00Z"}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "host-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /data, type: Directory}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "nfs-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  nfs: {server: files, path: /share}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "iscsi-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0, initiatorName: "iqn.2001-04.com.example:me", secretRef: {name: chap}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "gluster-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  glusterfs: {endpoints: gluster, path: volume, endpointsNamespace: default}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "cinder-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  cinder: {volumeID: disk, secretRef: {name: keys, namespace: default}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "azure-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  azureFile: {secretName: keys, shareName: share, secretNamespace: default}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "storageos-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  storageos: {volumeName: disk, secretRef: {name: keys, namespace: default}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: "rbd-{run}"}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  rbd: {monitors: [ceph], image: disk}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: "inline-{run}"}
spec:
  attacher: csi.example.com
  nodeName: node-1
  source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: csi.example.com, volumeHandle: disk-1}}}
