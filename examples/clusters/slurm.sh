#!/usr/bin/env bash
# A search on SLURM, from a shared folder and with mclsearch's environment active:
#   sbatch slurm.sh space=teacher_capacity data=my_images recipe=paper
# A job that is pre-empted is queued again, and continues.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=2-0
#SBATCH --requeue
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# This script runs on the first node, which becomes the head.
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(hostname -i | cut -d' ' -f1):$port
each=(--block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")

trap 'kill $(jobs -p) || true; wait' EXIT
ray start --head --node-ip-address="${address%:*}" --port="$port" --include-dashboard=false "${each[@]}" &
timeout 300 bash -c "until ray status --address=$address &>/dev/null; do sleep 2; done"
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes=$others --ntasks=$others --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" --no-kill \
    ray start --address="$address" "${each[@]}" &
fi
python -m mclsearch.tune cluster="$address" wait=5m "$@"
