# An autoscaling cluster of spot GPUs on AWS. From mclsearch's checkout:
#   pip wheel --no-deps --wheel-dir dist . && ray up examples/clusters/ray-up.yaml
#   ray exec examples/clusters/ray-up.yaml --tmux 'python -m mclsearch.tune cluster=auto wait=20m \
#     space=teacher_capacity data=cifar10 recipe=paper store=s3://YOUR_BUCKET/mclsearch'
cluster_name: mclsearch
max_workers: 8
provider: {type: aws, region: us-east-1}
auth: {ssh_user: ubuntu}
docker: {image: "rayproject/ray:2.61.0-py314-gpu", container_name: ray}
file_mounts: {/tmp/mclsearch: ./dist}
setup_commands: [pip install /tmp/mclsearch/*.whl]
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
      IamInstanceProfile: {Name: YOUR_PROFILE}  # It must allow the bucket, and the autoscaler's calls to EC2.
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: YOUR_PROFILE}
