title: "The CUB rows of Generalized CZSL's paper, at its full budget"
paper: Generalized CZSL's paper
seeds: 1
datasets:
  - {label: CUB static, dataset: cub}
  - {label: CUB dynamic, dataset: cub, setting: dynamic}
rows:
  - {label: CZSL-CV+res, method: czsl-cv,
     published: {CUB static: [44.89, 13.45, 20.15], CUB dynamic: [63.16, 27.50, 37.84]}}
  - {label: CZSL-CA+res, method: czsl-ca,
     published: {CUB static: [43.96, 32.77, 36.06], CUB dynamic: [68.18, 42.44, 50.68]}}
  - {label: Seq-CVAE, method: seq-cvae,
     published: {CUB static: [24.66, 8.57, 12.18], CUB dynamic: [38.95, 20.89, 26.74]}}
  - {label: Seq-CADA, method: seq-cada,
     published: {CUB static: [40.82, 14.37, 21.14], CUB dynamic: [55.55, 26.96, 35.62]}}
