# A search as a KubeRay job: kubectl apply -f kuberay.yaml
# It needs an image with mclsearch and ray[default], a volume claim `mclsearch` for the output, and a secret `mclsearch`
# with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mclsearch
spec:
  entrypoint: >-
    python -m mclsearch.tune space=teacher_capacity data=cifar10 recipe=paper
    out=/results store=s3://YOUR_BUCKET/mclsearch wait=20m
  backoffLimit: 3  # After a lost head, the same command continues.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: YOUR_IMAGE
              envFrom: [{secretRef: {name: mclsearch}}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: [{name: results, mountPath: /results}]
          volumes: [{name: results, persistentVolumeClaim: {claimName: mclsearch}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                envFrom: [{secretRef: {name: mclsearch}}]
                resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}}
