title: "ICGZSL, Table 8: R_GRW in GAZSL"
paper: ICGZSL's paper
setting: offline
seeds: 3
metrics: [top1, mAUC]
objective: mAUC
method: gazsl
datasets:
  - {label: CUB easy, dataset: cub, attributes: text}
  - {label: CUB hard, dataset: cub, attributes: text_hard}
  - {label: NAB easy, lacks: czsl lacks the dataset}
  - {label: NAB hard, lacks: czsl lacks the dataset}
notes:
  - The published AUCs take training images for the seen test set, and the best step on test. These do neither.
  - The paper's text experiments use part-based features and TF-IDF vectors, which the official archive does not hold.
    `czsl data describe cub --as text --descriptions DIR` adds texts of your own.
rows:
  - {label: GAZSL,
     published: {CUB easy: [43.7, 35.4], CUB hard: [10.3, 8.7], NAB easy: [35.6, 20.4], NAB hard: [8.6, 5.8]}}
  - {label: GAZSL + GRW, set: {inductive_loss: grw},
     published: {CUB easy: [45.4, 40.7], CUB hard: [15.5, 13.7], NAB easy: [38.4, 25.8], NAB hard: [10.1, 7.4]}}
  - {label: GAZSL + only L_GRW, set: {inductive_loss: grw, walk_regulariser: false},
     published: {CUB easy: [45.3, 40.1], CUB hard: [14.8, 12.8], NAB easy: [38.2, 25.8], NAB hard: [10.3, 7.4]}}
