# The same three modules as partitions of the small Slurm cluster that `make demo-slurm` starts on this machine.
scheduler: slurm
modules:
  cm:  {partition: cm,  nodes: 2, cores: 1, memory: 128M}
  esb: {partition: esb, nodes: 1, cores: 2, memory: 128M}
  dam: {partition: dam, nodes: 1, cores: 2, memory: 2G}
