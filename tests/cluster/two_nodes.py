"""A two-node Slurm cluster for tests, as the first process of private namespaces.

It runs as the node `alpha`, under `unshare --net --mount --uts --pid`, and starts the node `beta` in further
namespaces, at the other end of a virtual cable. It prints its outside process id once both nodes are idle.
When its standard input closes it ends, and the kernel ends every daemon and job with it.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ADDRESSES = {"alpha": "10.200.0.1", "beta": "10.200.0.2"}

# /run is private to each node, so that it serves as the node's own disk.
SETTINGS = """
ClusterName=hpcmm
SlurmctldHost=alpha
SlurmUser=root
StateSaveLocation=/run
SlurmdSpoolDir=/run
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
AuthInfo=socket=/run/munge.socket
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=alpha,beta CPUs=8 RealMemory=16000
PartitionName=test Nodes=ALL Default=YES MaxTime=2:00:00 GraceTime=120
PartitionName=urgent Nodes=ALL MaxTime=10 PriorityTier=2
"""


def run(line, *more):
    return subprocess.run([*line.split(), *map(str, more)], check=True, stdout=subprocess.PIPE, text=True).stdout


def start(line, *more, **options):
    return subprocess.Popen([*line.split(), *map(str, more)], **{"stdout": sys.stderr, **options})


def become(node, folder):
    socket.sethostname(node)
    run("mount --bind", folder / "hosts", "/etc/hosts")
    run("mount -t tmpfs -o mode=755 private /run")
    run("mount -t tmpfs private /dev/shm")
    run("ip link set lo up")
    run(f"ip address add {ADDRESSES[node]}/30 dev {node}")
    run(f"ip link set {node} addrgenmode none up")
    files = {"key": folder / "key", "pid": "/run/munge.pid", "log": "/run/munge.log", "seed": "/run/munge.seed"}
    run("munged --force --socket=/run/munge.socket", *(f"--{kind}-file={file}" for kind, file in files.items()))


def alpha(folder):
    outside_id = os.readlink("/proc/self")
    run("mount -t proc private /proc")
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in ADDRESSES.items()))
    (folder / "slurm.conf").write_text(SETTINGS)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # or slurmd insists on finding a mount
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    other = start("unshare --net --mount --uts", sys.executable, __file__, folder, "beta", **pipes)
    other.stdout.readline()
    run(f"ip link add alpha type veth peer name beta netns {other.pid}")
    become("alpha", folder)
    start("slurmctld -D")
    start("slurmd -D")
    other.stdin.close()
    for _ in range(100):
        states = subprocess.run(["sinfo", "-hN", "-ptest", "-o%t"], capture_output=True, text=True).stdout.split()
        if states == ["idle", "idle"]:
            print(outside_id, flush=True)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The first process must reap the orphans.
            sys.stdin.read()
            return
        time.sleep(0.3)


def beta(folder):
    print(flush=True)
    sys.stdin.read()
    become("beta", folder)
    start("slurmd -D").wait()


if __name__ == "__main__":
    {"alpha": alpha, "beta": beta}[sys.argv[2]](Path(sys.argv[1]))
