#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1

master=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun ddp-watch -- torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=1 \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$master:29500" train.py
