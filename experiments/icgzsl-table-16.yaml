title: "ICGZSL, Table 16: the walk's decay"
paper: ICGZSL's paper
split: reference
seeds: 3
method: icgzsl
set: {lambda_i: 1}
datasets:
  - {label: CUB interpolation, dataset: cub}
  - {label: CUB dictionary, dataset: cub, set: {hallucination: dictionary}}
  - {label: AWA1 interpolation, dataset: awa1}
  - {label: AWA1 dictionary, dataset: awa1, set: {hallucination: dictionary}}
notes:
  - It runs at lambda_i=1, since its published row for gamma=0.7 is that of Table 17 for lambda_i=1.
rows:
  - {label: gamma=0.7, set: {gamma: 0.7},
     published: {CUB interpolation: [40.97, 21.78, 27.26], CUB dictionary: [42.22, 22.03, 27.47],
                 AWA1 interpolation: [66.8, 33.42, 42.87], AWA1 dictionary: [66.93, 32.41, 41.51]}}
  - {label: gamma=1, set: {gamma: 1},
     published: {CUB interpolation: [40.95, 21.21, 27.05], CUB dictionary: [42.62, 21.6, 27.43],
                 AWA1 interpolation: [66.07, 32.31, 41.69], AWA1 dictionary: [66.34, 32.87, 41.76]}}
