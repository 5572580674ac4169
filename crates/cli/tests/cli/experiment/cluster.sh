#!/usr/bin/env bash
# cluster.sh COMMAND...: runs a command beside a Slurm of one node, whose files go into ./slurm.
# Start it as process 1 of new network, mount, pid and UTS namespaces: then the daemons can reach
# nothing, and end with it.
set -euo pipefail
mount -t tmpfs tmpfs /run
hostname localhost
ip link set lo up
# getaddrinfo gives no IPv4 address on a machine that has only 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

mkdir slurm
export SLURM_CONF=$PWD/slurm/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
StateSaveLocation=$PWD/slurm
SlurmdSpoolDir=$PWD/slurm
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=ALL Default=YES
END
slurmctld -D &>slurm/slurmctld.log &
slurmd -D &>slurm/slurmd.log &
until [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; do sleep 0.1; done
"$@"
