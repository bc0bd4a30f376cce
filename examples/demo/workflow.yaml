# Finds the objects in a point cloud and learns the land cover of a scene, both generated.
name: demo
stages:
  cloud:
    uses: generate
    with: {kind: points, size: 3000000, seed: 1}
  objects:                           # names no module, and only dam has the memory for it
    uses: cluster
    in: {data: $cloud.data}
    with: {method: dbscan, eps: 1, min_points: 10}

  scene:
    uses: generate
    with: {kind: scene, size: 40000, seed: 1}
  split:
    uses: split
    in: {data: $scene.data}
    with: {fraction: 0.3, seed: 1}
  search:
    uses: validate
    module: cm
    in: {data: $split.train}
    with: {method: svm, folds: 3}
    sweep:
      C: [1, 10, 100]
      gamma: [0.01, 0.1]
    best: {max: accuracy}
  fit:
    uses: train
    module: cm
    in: {data: $split.train}
    with: {method: svm, C: $search.best.C, gamma: $search.best.gamma}
  classify:
    uses: infer
    module: esb
    in: {model: $fit.model, data: $split.test}
