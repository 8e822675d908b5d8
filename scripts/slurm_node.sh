#!/bin/sh
# Starts or stops a one-node Slurm that listens on 127.0.0.1 only, with all its state in
# one folder. Run as root, after
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
# Usage: slurm_node.sh start|stop FOLDER, then export SLURM_CONF=FOLDER/slurm.conf
set -eu
[ $# -eq 2 ] || { echo "usage: $0 start|stop FOLDER" >&2; exit 2; }
dir=$(realpath -m "$2")
export SLURM_CONF="$dir/slurm.conf"

stop() {
    for daemon in slurmd slurmctld munged; do
        [ -s "$dir/$daemon.pid" ] || continue
        pid=$(cat "$dir/$daemon.pid")
        # A left-over file may name a process id that has been reused.
        if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$daemon" ]; then kill "$pid"; fi
        rm -f "$dir/$daemon.pid"
    done
}

start() {
    host=$(hostname -s)
    # Told not to listen everywhere, Slurm listens where the host's name points.
    if [ "$(getent ahostsv4 "$host" | awk 'NR == 1 {print $1}')" != 127.0.0.1 ]; then
        echo "$host must resolve to 127.0.0.1 in /etc/hosts." >&2
        exit 1
    fi
    mkdir "$dir" "$dir/state" "$dir/spool"
    cat > "$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=5
SlurmdParameters=config_overrides
KillWait=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=local Nodes=$host Default=YES State=UP
CONF
    trap stop EXIT
    mungekey --create --keyfile "$dir/munge.key"
    munged --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
        --pid-file "$dir/munged.pid" --log-file "$dir/munged.log" --seed-file "$dir/munge.seed"
    slurmctld
    slurmd
    for _ in $(seq 30); do
        if [ "$(sinfo --noheader --format=%T)" = idle ]; then
            trap - EXIT
            echo "export SLURM_CONF=$SLURM_CONF"
            return
        fi
        sleep 1
    done
    echo "The node did not come up; see the logs in $dir." >&2
    exit 1
}

case $1 in
    start) start ;;
    stop) stop ;;
    *) echo "usage: $0 start|stop FOLDER" >&2; exit 2 ;;
esac
