title: "ICGZSL, Table 4: backward transfer"
paper: ICGZSL's paper
split: reference
seeds: 3
metrics: [BWT]
objective: BWT
datasets: [awa1, awa2, cub, sun]
notes:
  - The paper prints BWT as a fraction. It stands here in points.
rows:
  - {label: DVGR, method: dvgr,
     published: {awa1: 9, awa2: 10, cub: -7, sun: -20}}
  - {label: A-CGZSL, method: a-czsl,
     published: {awa1: 11, awa2: 5, cub: 10, sun: 0.5}}
  - {label: BD-CGZSL, method: bd-cgzsl,
     published: {awa1: 18, awa2: 14, cub: 13, sun: -2}}
  - {label: CN-CZSL, method: class-norm,
     published: {cub: -4, sun: -2}}
  - {label: BD-CGZSL-in, method: bd-cgzsl-in,
     published: {awa1: 18, awa2: 15, cub: 14, sun: -3}}
  - {label: ICGZSL interpolation, against: BD-CGZSL-in, method: icgzsl,
     published: {awa1: 12, awa2: 10, cub: 19, sun: 1}}
  - {label: ICGZSL dictionary, against: BD-CGZSL-in, method: icgzsl, set: {hallucination: dictionary},
     published: {awa1: 11, awa2: 11, cub: 19, sun: 1}}
