title: "Generalized CZSL, Table 1: the static setting"
paper: Generalized CZSL's paper
seeds: 3
datasets: [cub, apy, awa1, awa2, sun]
notes:
  - The paper gives no training budget, task split or memory sizes. Those of related papers and code are used.
rows:
  - {label: Seq-CVAE, method: seq-cvae,
     published: {cub: [24.66, 8.57, 12.18], apy: [51.57, 11.38, 18.33], awa1: [59.27, 18.24, 27.14],
                 awa2: [61.42, 19.34, 28.67], sun: [16.88, 11.40, 13.38]}}
  - {label: Seq-CADA, method: seq-cada,
     published: {cub: [40.82, 14.37, 21.14], apy: [45.25, 10.59, 16.42], awa1: [51.57, 18.02, 27.59],
                 awa2: [52.30, 20.30, 30.38], sun: [25.94, 16.22, 20.10]}}
  - {label: AGEM+CZSL, method: class-norm, set: {retention: agem},
     published: {cub: [null, null, 13.20], sun: [null, null, 10.50]}}
  - {label: CZSL-CV+res, against: Seq-CVAE, method: czsl-cv, set: {memory: reservoir},
     published: {cub: [44.89, 13.45, 20.15], apy: [64.88, 15.24, 23.90], awa1: [78.56, 23.65, 35.51],
                 awa2: [80.97, 25.75, 38.34], sun: [23.99, 14.10, 17.63]}}
  - {label: CZSL-CA+res, against: Seq-CADA, method: czsl-ca, set: {memory: reservoir},
     published: {cub: [43.96, 32.77, 36.06], apy: [57.69, 20.83, 28.84], awa1: [62.64, 38.41, 45.38],
                 awa2: [62.80, 39.23, 46.22], sun: [27.11, 21.72, 22.92]}}
  - {label: CZSL-CV+rb, against: Seq-CVAE, method: czsl-cv, set: {memory: ring},
     published: {cub: [42.97, 13.07, 19.53], apy: [64.45, 11.00, 18.60], awa1: [77.85, 21.90, 33.64],
                 awa2: [80.92, 24.82, 37.32], sun: [22.59, 13.74, 16.94]}}
  - {label: CZSL-CA+rb, against: Seq-CADA, method: czsl-ca, set: {memory: ring},
     published: {cub: [43.76, 31.38, 35.23], apy: [61.62, 19.39, 27.67], awa1: [65.52, 38.34, 46.45],
                 awa2: [67.09, 39.41, 47.69], sun: [25.86, 21.30, 22.36]}}
  - {label: CZSL-CV+mof, against: Seq-CVAE, method: czsl-cv, set: {memory: mean-of-features},
     published: {cub: [43.73, 10.26, 16.34], apy: [64.91, 10.79, 18.27], awa1: [76.77, 19.26, 30.46],
                 awa2: [79.11, 24.41, 36.60], sun: [23.21, 13.20, 16.71]}}
  - {label: CZSL-CA+mof, against: Seq-CADA, method: czsl-ca, set: {memory: mean-of-features},
     published: {cub: [43.95, 18.79, 25.36], apy: [56.62, 17.80, 25.84], awa1: [57.31, 35.10, 41.59],
                 awa2: [59.13, 40.89, 45.77], sun: [27.32, 16.63, 20.12]}}
