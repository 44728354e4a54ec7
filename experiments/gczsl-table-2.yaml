title: "Generalized CZSL, Table 2: the dynamic setting"
paper: Generalized CZSL's paper
setting: dynamic
seeds: 3
datasets: [cub, apy, awa1, awa2, sun]
notes:
  - The paper gives no training budget, task split or memory sizes. Those of related papers and code are used.
rows:
  - {label: Seq-CVAE, method: seq-cvae,
     published: {cub: [38.95, 20.89, 26.74], apy: [65.87, 17.90, 25.84], awa1: [70.24, 28.36, 39.32],
                 awa2: [73.71, 26.22, 36.30], sun: [29.06, 21.33, 24.33]}}
  - {label: Seq-CADA, method: seq-cada,
     published: {cub: [55.55, 26.96, 35.62], apy: [61.17, 21.13, 26.37], awa1: [78.12, 35.93, 47.06],
                 awa2: [79.89, 36.64, 47.99], sun: [42.21, 23.47, 29.60]}}
  - {label: CZSL-CV+res, against: Seq-CVAE, method: czsl-cv, set: {memory: reservoir},
     published: {cub: [63.16, 27.50, 37.84], apy: [78.15, 28.10, 40.21], awa1: [85.01, 37.49, 51.60],
                 awa2: [88.36, 33.24, 47.89], sun: [37.50, 24.01, 29.15]}}
  - {label: CZSL-CA+res, against: Seq-CADA, method: czsl-ca, set: {memory: reservoir},
     published: {cub: [68.18, 42.44, 50.68], apy: [66.30, 36.59, 45.08], awa1: [81.86, 61.39, 69.92],
                 awa2: [82.19, 55.98, 65.95], sun: [47.18, 30.30, 34.88]}}
  - {label: CZSL-CV+rb, against: Seq-CVAE, method: czsl-cv, set: {memory: ring},
     published: {cub: [60.20, 27.46, 37.17], apy: [77.12, 25.53, 36.83], awa1: [85.93, 36.09, 50.32],
                 awa2: [88.38, 36.44, 51.10], sun: [36.24, 23.96, 28.59]}}
  - {label: CZSL-CA+rb, against: Seq-CADA, method: czsl-ca, set: {memory: ring},
     published: {cub: [66.01, 41.72, 49.95], apy: [64.88, 36.04, 45.69], awa1: [79.15, 62.47, 69.40],
                 awa2: [83.27, 59.80, 69.34], sun: [43.45, 31.13, 34.54]}}
  - {label: CZSL-CV+mof, against: Seq-CVAE, method: czsl-cv, set: {memory: mean-of-features},
     published: {cub: [58.85, 24.91, 34.34], apy: [70.77, 23.37, 33.10], awa1: [83.15, 33.40, 46.87],
                 awa2: [86.75, 30.03, 44.00], sun: [35.78, 21.89, 26.99]}}
  - {label: CZSL-CA+mof, against: Seq-CADA, method: czsl-ca, set: {memory: mean-of-features},
     published: {cub: [63.83, 24.10, 34.22], apy: [58.43, 31.32, 39.72], awa1: [73.05, 59.84, 64.42],
                 awa2: [77.72, 57.28, 65.37], sun: [43.86, 24.06, 30.75]}}
