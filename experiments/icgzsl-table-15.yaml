title: "ICGZSL, Table 15: the walk's length"
paper: ICGZSL's paper
split: reference
seeds: 3
method: icgzsl
datasets:
  - {label: CUB interpolation, dataset: cub}
  - {label: CUB dictionary, dataset: cub, set: {hallucination: dictionary}}
  - {label: AWA1 interpolation, dataset: awa1}
  - {label: AWA1 dictionary, dataset: awa1, set: {hallucination: dictionary}}
notes:
  - The paper has two figures for R=3 on AWA1 dictionary, with equal mSA and mUA. Its mHA is 42.8 here and 41.6 in Table 3.
rows:
  - {label: R=1, set: {R: 1},
     published: {CUB interpolation: [41.7, 21.2, 27.1], CUB dictionary: [43.6, 22.7, 28.4],
                 AWA1 interpolation: [65.4, 33.9, 42.7], AWA1 dictionary: [66.6, 32.7, 41.5]}}
  - {label: R=3, set: {R: 3},
     published: {CUB interpolation: [42.3, 22.1, 27.7], CUB dictionary: [42.1, 20.6, 26.6],
                 AWA1 interpolation: [67.0, 34.2, 43.4], AWA1 dictionary: [67.1, 33.5, 42.8]}}
  - {label: R=5, set: {R: 5},
     published: {CUB interpolation: [42.2, 22.7, 28.4], CUB dictionary: [42.4, 23.6, 28.8],
                 AWA1 interpolation: [65.8, 33.0, 42.1], AWA1 dictionary: [66.8, 32.7, 41.7]}}
