# JUWELS of the Jülich Supercomputing Centre. UNTRIED there: it follows public descriptions of the machine.
# Compare it with `msaflow site detect`, and then try `msaflow doctor`.
# The manual is at https://apps.fz-juelich.de/jsc/hps/juwels/
scheduler: slurm
account: your-project            # it needs computing time on both the Cluster and the Booster
mpi: pspmix                      # the nodes run ParaStation's daemon, with its own PMIx
modules:                         # `nodes` is the most that a run takes; the partitions are far larger
  cm:  {partition: batch,  nodes: 16, cores: 48, memory: 88G,  time: 6h}
  dam: {partition: mem192, nodes: 4,  cores: 48, memory: 170G, time: 6h}
  esb:
    partition: booster
    nodes: 4
    cores: 48
    memory: 480G
    gpus: 4
    time: 6h
    setup: module load CUDA
    # The Booster has other processors and its own software, so build msaflow again on one of its login nodes.
    prefix: /p/project/your-project/msaflow-booster
