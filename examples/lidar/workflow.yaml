# Objects in a LiDAR cloud: a DBSCAN sweep, measured by a script of your own (Python with h5py).
#
#   msaflow run workflow.yaml --set cloud=tile.las
#   msaflow results sizes
name: lidar
params:
  cloud: cloud.las
stages:
  objects:
    uses: cluster
    in: {data: $params.cloud}
    with: {method: dbscan}
    sweep:
      eps: [0.6, 1, 1.5]             # in the cloud's units, usually metres
      min_points: [5, 20]
  sizes:
    each: objects                    # one task for each clustering, started as soon as that is ready
    run: python3 sizes.py "$labels" "$sizes"
    in: {labels: $objects.labels}
    out: {sizes: sizes.csv}
