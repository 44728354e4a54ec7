title: "ICGZSL, Table 13: three seeds, with dictionary"
paper: ICGZSL's paper
split: reference
seeds: 3
datasets: [awa1, awa2, cub, sun]
rows:
  - {label: ICGZSL dictionary, method: icgzsl, set: {hallucination: dictionary},
     published: {awa1: [66.35 ± 0.28, 32.75 ± 0.94, 41.90 ± 0.91],
                 awa2: [70.55 ± 0.51, 33.88 ± 0.60, 43.49 ± 0.88],
                 cub: [42.22 ± 0.30, 22.78 ± 0.91, 28.09 ± 0.68],
                 sun: [36.63 ± 0.12, 21.39 ± 0.47, 26.79 ± 0.37]}}
