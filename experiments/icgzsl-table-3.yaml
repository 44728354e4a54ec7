title: "ICGZSL, Table 3: continual zero-shot learning"
paper: ICGZSL's paper
split: reference
seeds: 3
datasets: [awa1, awa2, cub, sun]
notes:
  - BD-CGZSL-in's published mSA equals that of Table 18, and so may leave out the last task. This one includes it.
  - The paper has two figures for ICGZSL dictionary on AWA1, with equal mSA and mUA. Its mHA is 41.6 here and 42.8 in Table 15.
rows:
  - {label: DVGR, method: dvgr,
     published: {awa1: [65.1, 28.5, 38.0], awa2: [73.5, 28.8, 40.6], cub: [44.9, 14.6, 21.7], sun: [22.4, 10.7, 14.5]}}
  - {label: A-CGZSL, method: a-czsl,
     published: {awa1: [71.0, 24.3, 35.8], awa2: [70.2, 25.9, 37.2], cub: [34.3, 12.4, 17.4], sun: [17.2, 6.3, 9.7]}}
  - {label: BD-CGZSL, method: bd-cgzsl,
     published: {awa1: [62.9, 29.9, 39.0], awa2: [68.1, 33.9, 42.9], cub: [19.8, 17.2, 17.8], sun: [27.5, 15.9, 20.0]}}
  - {label: CN-CZSL, method: class-norm,
     published: {awa2: [33.6, 6.4, 10.8], cub: [44.3, 14.8, 22.7], sun: [22.2, 8.2, 12.5]}}
  - {label: BD-CGZSL-in, method: bd-cgzsl-in,
     published: {awa1: [62.1, 31.5, 40.5], awa2: [67.7, 32.9, 42.3], cub: [37.8, 9.1, 14.4], sun: [34.9, 14.9, 20.8]}}
  - {label: ICGZSL interpolation, against: BD-CGZSL-in, method: icgzsl,
     published: {awa1: [67.0, 34.2, 43.4], awa2: [71.1, 34.9, 44.5], cub: [42.2, 22.7, 28.4], sun: [36.0, 21.6, 26.8]}}
  - {label: ICGZSL dictionary, against: BD-CGZSL-in, method: icgzsl, set: {hallucination: dictionary},
     published: {awa1: [67.1, 33.5, 41.6], awa2: [70.2, 35.1, 44.6], cub: [42.4, 23.6, 28.8], sun: [36.5, 21.8, 27.1]}}
