title: "ICGZSL, Table 18: other replay and transductive settings"
paper: ICGZSL's paper
split: reference
seeds: 3
datasets: [awa1, awa2, cub, sun]
notes:
  - The published mSA of ICGZSL seems to leave out the last task, as the authors' code does. This one includes it.
    Tables 16 and 17 have the same two CUB runs, by their mUA and mHA, with an mSA that is 0.8 higher.
  - By those tables, the published ICGZSL runs on CUB had lambda_i=1. These have Table 14's value, 2.
  - The paper's figures for A-CGZSL on AWA1 repeat those on AWA2. Its Table 3 has an mHA of 35.8.
  - The paper has two sets of figures for BD-CGZSL. On CUB its mHA is 26.01 here and 17.8 in Table 3.
rows:
  - {label: CN-ZSL, method: class-norm,
     published: {awa2: [33.55, 6.44, 10.77],
                 cub: [44.31, 14.8, 22.7], sun: [22.18, 8.24, 12.46]}}
  - {label: ICGZSL interpolation, against: CN-ZSL, method: icgzsl,
     published: {awa1: [62.9, 32.77, 42.03], awa2: [67.41, 35.4, 45.06],
                 cub: [40.17, 21.78, 27.26], sun: [36.29, 21.05, 26.51]}}
  - {label: ICGZSL dictionary, against: CN-ZSL, method: icgzsl, set: {hallucination: dictionary},
     published: {awa1: [63.43, 32, 41.15], awa2: [68.02, 33.22, 42.89],
                 cub: [41.45, 22.03, 27.47], sun: [36.54, 21.31, 26.76]}}
  - {label: DVGR, method: dvgr,
     published: {awa1: [65.1, 28.5, 38], awa2: [73.5, 28.8, 40.6],
                 cub: [44.87, 14.55, 21.66], sun: [22.36, 10.67, 14.54]}}
  - {label: A-CGZSL, method: a-czsl,
     published: {awa1: [70.16, 25.93, 37.19], awa2: [70.16, 25.93, 37.19],
                 cub: [34.25, 12.42, 17.41], sun: [17.2, 6.31, 9.68]}}
  - {label: BD-CGZSL, method: bd-cgzsl,
     published: {awa1: [67.55, 36.04, 47.88], awa2: [71.37, 38.76, 51.6],
                 cub: [31, 23.97, 26.01], sun: [30.08, 20.07, 23.72]}}
  - {label: ICGZSL generative transductive, against: BD-CGZSL, method: icgzsl, set: {memory: generative, hallucination: unseen},
     published: {awa1: [62.43, 33.03, 42.01], awa2: [66.84, 34.01, 43.77],
                 cub: [32.53, 16.66, 21.65]}}
  - {label: ICGZSL dictionary generative transductive, lacks: czsl has one transductive form of ICGZSL,
     published: {awa1: [62.34, 31.5, 40.18], awa2: [68.07, 34.45, 44.17],
                 cub: [30, 16.18, 20.55]}}
  - {label: BD-CGZSL-in, method: bd-cgzsl-in,
     published: {awa1: [62.12, 31.51, 40.46], awa2: [67.68, 32.88, 42.33],
                 cub: [37.76, 9.089, 14.43], sun: [34.93, 14.86, 20.8]}}
  - {label: ICGZSL interpolation generative, against: BD-CGZSL-in, method: icgzsl, set: {memory: generative},
     published: {awa1: [61.43, 34.04, 42.18], awa2: [67.34, 35.29, 44.95],
                 cub: [29.78, 16.86, 21.06], sun: [30.9, 18.4, 22.99]}}
  - {label: ICGZSL dictionary generative, against: BD-CGZSL-in, method: icgzsl, set: {memory: generative, hallucination: dictionary},
     published: {awa1: [62.26, 30.88, 39.68], awa2: [67.44, 33.68, 43.24],
                 cub: [28.34, 16.94, 20.57], sun: [30.13, 18.56, 22.85]}}
