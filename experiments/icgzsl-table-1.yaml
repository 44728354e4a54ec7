title: "ICGZSL, Table 1: the walk in text-based zero-shot learning"
paper: ICGZSL's paper
setting: offline
seeds: 3
metrics: [mAUC]
objective: mAUC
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
  - {label: ZSLNS, lacks: czsl lacks the method,
     published: {CUB easy: 14.7, CUB hard: 4.4, NAB easy: 9.3, NAB hard: 2.3}}
  - {label: SynC, lacks: czsl lacks the method,
     published: {CUB easy: 13.1, CUB hard: 4.0, NAB easy: 2.7, NAB hard: 3.5}}
  - {label: ZSLPP, lacks: czsl lacks the method,
     published: {CUB easy: 30.4, CUB hard: 6.1, NAB easy: 12.6, NAB hard: 3.5}}
  - {label: FeatGen, lacks: czsl lacks the method,
     published: {CUB easy: 34.1, CUB hard: 7.4, NAB easy: 21.3, NAB hard: 5.6}}
  - {label: LsrGAN, method: lsrgan,
     published: {CUB easy: 39.5, CUB hard: 12.1, NAB easy: 23.2, NAB hard: 6.4}}
  - {label: LsrGAN + GRW, against: LsrGAN, method: lsrgan, set: {inductive_loss: grw},
     published: {CUB easy: 39.9, CUB hard: 13.3, NAB easy: 24.5, NAB hard: 6.7}}
  - {label: GAZSL, method: gazsl,
     published: {CUB easy: 35.4, CUB hard: 8.7, NAB easy: 20.4, NAB hard: 5.8}}
  - {label: GAZSL + CIZSL, against: GAZSL, method: gazsl, set: {inductive_loss: creativity},
     published: {CUB easy: 39.2, CUB hard: 11.9, NAB easy: 24.5, NAB hard: 6.4}}
  - {label: GAZSL + GRW, against: GAZSL, method: gazsl, set: {inductive_loss: grw},
     published: {CUB easy: 40.7, CUB hard: 13.7, NAB easy: 25.8, NAB hard: 7.4}}
