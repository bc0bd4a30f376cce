# Land cover from a multispectral or hyperspectral scene, with an SVM tuned by cross-validation.
#
#   msaflow run workflow.yaml --set scene=Indian_pines_corrected.npy --set truth=Indian_pines_gt.npy
#   msaflow results search
#   msaflow results test
name: land-cover
params:
  scene: scene.npy                   # height x width x bands
  truth: truth.npy                   # height x width; 0 means unlabelled
  fraction: 0.3
stages:
  split:                             # by spatial blocks, so that test pixels lie away from training pixels
    uses: split
    in: {data: $params.scene, labels: $params.truth}
    with: {fraction: $params.fraction, seed: 1}
  search:
    uses: validate
    in: {data: $split.train}
    with: {method: svm, folds: 10}
    sweep:
      C: [1, 10, 100]
      gamma: {from: 1e-3, to: 1e-1, factor: 10}
    best: {max: accuracy}
  fit:
    uses: train
    in: {data: $split.train}
    with: {method: svm, C: $search.best.C, gamma: $search.best.gamma}
  test:                              # labels the scene, and scores the test pixels
    uses: infer
    in: {model: $fit.model, data: $split.test}
