# Three small modules, all on this machine: a cluster, a booster and one with much memory.
# On a real site, give each module its `hosts`.
scheduler: mpi
modules:
  cm:  {nodes: 2, cores: 1, memory: 128M}
  esb: {nodes: 1, cores: 2, memory: 128M}
  dam: {nodes: 1, cores: 2, memory: 2G}
