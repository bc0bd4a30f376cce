# Finds DBSCAN's parameters for a point cloud on all modules, and then looks closer at a part of it.
#
#   msaflow run dbscan-search --set cloud=tile.las
#   msaflow run dbscan-search --set cloud=tile.las --set clusters=0,3
name: dbscan-search
params:
  cloud:
  truth: ""                          # true classes, in a file of their own,
  label: ""                          # or in this attribute of the cloud, such as classification
  metric: dbcv                       # or ari, which needs true classes
  eps_from: 0.5                      # in the cloud's units, usually metres
  eps_to: 4
  min_points: [5, 10, 20]
  clusters: all                      # the part: these clusters of the best clustering,
  box: ""                            # within these minima and maxima,
  every: 1                           # and of those one point in this many
stages:
  grid:                              # a coarse grid, and a second round around its best
    uses: cluster
    in: {data: $params.cloud, labels: $params.truth}
    with: {method: dbscan, label: $params.label}
    sweep:
      eps: {from: $params.eps_from, to: $params.eps_to, factor: 2}
      min_points: $params.min_points
    search: {refine: 1}
    best: {max: $params.metric}
  part:
    uses: select
    in: {data: $params.cloud, labels: $grid.best.labels}
    with: {clusters: $params.clusters, box: $params.box, every: $params.every}
  detail:                            # from the best eps downwards, to take the clusters apart
    uses: cluster
    in: {data: $part.data}
    with: {method: dbscan}
    sweep:
      eps: {from: $grid.best.eps, to: $params.eps_from, factor: 0.75}
      min_points: $params.min_points
    best: {max: dbcv}
