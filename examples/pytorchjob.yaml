# The operator sets PET_NNODES, PET_NODE_RANK, PET_MASTER_ADDR and PET_MASTER_PORT, which torchrun reads.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: IMAGE # With ddp-watch installed.
              command: [ddp-watch, --, torchrun, train.py]
              resources:
                limits: { nvidia.com/gpu: 8 }
    Worker:
      replicas: 1
      restartPolicy: Never
      template: *pod
