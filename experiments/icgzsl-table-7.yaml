title: "ICGZSL, Table 7: the walk's length in GAZSL"
paper: ICGZSL's paper
setting: offline
seeds: 3
metrics: [top1, mAUC]
objective: mAUC
method: gazsl
datasets:
  - {label: CUB easy, dataset: cub, attributes: text}
  - {label: CUB hard, dataset: cub, attributes: text_hard}
notes:
  - The published AUCs take training images for the seen test set, and the best step on test. These do neither.
  - The paper's text experiments use part-based features and TF-IDF vectors, which the official archive does not hold.
    `czsl data describe cub --as text --descriptions DIR` adds texts of your own.
rows:
  - {label: R=1, set: {inductive_loss: grw, R: 1},
     published: {CUB easy: [45.41, 39.62], CUB hard: [13.79, 12.58]}}
  - {label: R=3, set: {inductive_loss: grw, R: 3},
     published: {CUB easy: [45.11, 39.25], CUB hard: [14.21, 13.22]}}
  - {label: R=5, set: {inductive_loss: grw, R: 5},
     published: {CUB easy: [45.40, 40.51], CUB hard: [14.00, 13.07]}}
  - {label: R=10, set: {inductive_loss: grw, R: 10},
     published: {CUB easy: [45.43, 40.68], CUB hard: [15.51, 13.70]}}
