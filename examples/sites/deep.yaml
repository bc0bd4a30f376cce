# The DEEP system of the Jülich Supercomputing Centre. UNTRIED there: it follows public descriptions of the machine.
# Compare it with `msaflow site detect`, and then try `msaflow doctor`.
scheduler: slurm
account: your-project
mpi: pspmix                      # the nodes run ParaStation's daemon, with its own PMIx
modules:                         # memory is a little below the installed 192, 48 and 384 GB
  cm:  {partition: dp-cn,  nodes: 50, cores: 24, memory: 176G, time: 20h}
  esb: {partition: dp-esb, nodes: 75, cores: 8,  memory: 44G,  time: 20h, gpus: 1, setup: module load CUDA}
  dam: {partition: dp-dam, nodes: 16, cores: 48, memory: 360G, time: 20h, gpus: 1, setup: module load CUDA}
