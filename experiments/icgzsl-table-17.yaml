title: "ICGZSL, Table 17: the walks' weight"
paper: ICGZSL's paper
split: reference
seeds: 3
method: icgzsl
datasets:
  - {label: CUB interpolation, dataset: cub}
  - {label: CUB dictionary, dataset: cub, set: {hallucination: dictionary}}
  - {label: AWA1 interpolation, dataset: awa1}
  - {label: AWA1 dictionary, dataset: awa1, set: {hallucination: dictionary}}
rows:
  - {label: lambda_i=0.01, set: {lambda_i: 0.01}, datasets: [CUB interpolation, CUB dictionary],
     published: {CUB interpolation: [41.81, 20.93, 27.01], CUB dictionary: [42.8, 23.07, 28.51]}}
  - {label: lambda_i=0.1, set: {lambda_i: 0.1},
     published: {CUB interpolation: [42.32, 21.27, 27.11], CUB dictionary: [42.73, 21.98, 27.85],
                 AWA1 interpolation: [66.81, 32.82, 42.15], AWA1 dictionary: [66.32, 32.11, 41.15]}}
  - {label: lambda_i=1, set: {lambda_i: 1},
     published: {CUB interpolation: [40.97, 21.78, 27.26], CUB dictionary: [42.22, 22.03, 27.47],
                 AWA1 interpolation: [66.8, 33.42, 42.87], AWA1 dictionary: [66.93, 32.41, 41.51]}}
  - {label: lambda_i=10, set: {lambda_i: 10}, datasets: [AWA1 interpolation, AWA1 dictionary],
     published: {AWA1 interpolation: [66.38, 33.77, 42.92], AWA1 dictionary: [66.47, 31.81, 40.89]}}
