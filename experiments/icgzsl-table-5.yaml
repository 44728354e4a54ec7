title: "ICGZSL, Table 5: the walk's penalties"
paper: ICGZSL's paper
split: reference
seeds: 3
method: icgzsl
metrics: [mHA]
datasets:
  - {label: CUB interpolation, dataset: cub}
  - {label: CUB dictionary, dataset: cub, set: {hallucination: dictionary}}
notes:
  - The row "no walks and no creativity" is BD-CGZSL-in, whose 14.43 the paper prints there. So it also has generative replay.
rows:
  - {label: all three losses,
     published: {CUB interpolation: 28.4, CUB dictionary: 28.8}}
  - {label: no creativity, set: {lambda_c: 0},
     published: {CUB interpolation: 27.72, CUB dictionary: 27.66}}
  - {label: no walks, set: {lambda_i: 0},
     published: {CUB interpolation: 19.07, CUB dictionary: 20.75}}
  - {label: no walks and no creativity, method: bd-cgzsl-in,
     published: {CUB interpolation: 14.43, CUB dictionary: 14.43}}
  - {label: no R_GRW, set: {walk_regulariser: false},
     published: {CUB interpolation: 26.73, CUB dictionary: 27.39}}
