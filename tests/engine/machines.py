"""Nodes as placement sees them."""

from farm.jobs.machine import Gpu, Machine, Node

H100, L4 = Gpu("GPU-1", "H100", "90"), Gpu("GPU-2", "L4", "89")


def node(name, *, cpu="x86_64", cores=8, gpus=(), os="linux", **keys):
    machine = Machine(os=os, cpu=cpu, cores=cores, memory_mib=16000, gpus=gpus, programs=("bash",))
    return Node(name=name, **{"machine": machine, "slots": cores, **keys})
