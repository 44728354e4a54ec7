title: "ICGZSL, Table 12: three seeds, with interpolation"
paper: ICGZSL's paper
split: reference
seeds: 3
datasets: [awa1, awa2, cub, sun]
rows:
  - {label: ICGZSL interpolation, method: icgzsl,
     published: {awa1: [65.87 ± 1.19, 33.77 ± 1.00, 42.69 ± 0.57],
                 awa2: [70.52 ± 0.46, 34.52 ± 0.90, 44.45 ± 0.79],
                 cub: [42.11 ± 0.88, 22.10 ± 0.67, 27.80 ± 0.53],
                 sun: [36.29 ± 0.18, 21.07 ± 0.33, 26.44 ± 0.20]}}
