#!/usr/bin/env bash
# The flow itself as a job, so that it outlasts your login. The arguments are those of `pointquilt run`.
# If the job runs out of time, submit it again and it resumes.
#SBATCH --job-name=pointquilt
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
# Jobs of one name and user run one after another.
#SBATCH --dependency=singleton
set -euo pipefail

# Prefect's SQLite database does not belong on a network disk.
PREFECT_HOME=$(mktemp -d)
export PREFECT_HOME
trap 'rm -rf "$PREFECT_HOME"' EXIT
# The workers' jobs would inherit this job's memory request.
unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU

pointquilt run "$@"
