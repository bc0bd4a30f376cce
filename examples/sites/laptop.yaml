# One machine, split into three modules so that a workflow written for a larger site runs as it is.
# Without a site file, msaflow takes all cores and memory. With this one, it leaves some for your other work.
scheduler: local
modules:
  cm:  {cores: 4, memory: 4G}
  esb: {cores: 1, memory: 2G}   # add `gpus: 1` if you have one
  dam: {cores: 2, memory: 8G}
