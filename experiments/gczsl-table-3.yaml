title: "Generalized CZSL, Table 3: the last task against offline training"
paper: Generalized CZSL's paper
setting: dynamic
metrics: [lastH]
objective: lastH
seeds: 3
datasets: [cub, apy, awa1, awa2, sun]
notes:
  - The paper gives no training budget, task split or memory sizes. Those of related papers and code are used.
rows:
  - {label: CZSL-CV offline, method: czsl-cv, setting: offline,
     published: {cub: 34.50, apy: 22.38, awa1: 47.20, awa2: 51.20, sun: 26.7}}
  - {label: CZSL-CV sequential, method: seq-cvae,
     published: {cub: 14.89, apy: 0.32, awa1: 34.97, awa2: 26.38, sun: 16.85}}
  - {label: CZSL-CV res, against: CZSL-CV sequential, method: czsl-cv, set: {memory: reservoir},
     published: {cub: 25.40, apy: 23.16, awa1: 39.34, awa2: 38.16, sun: 21.25}}
  - {label: CZSL-CV rb, against: CZSL-CV sequential, method: czsl-cv, set: {memory: ring},
     published: {cub: 26.33, apy: 17.00, awa1: 37.14, awa2: 44.75, sun: 20.43}}
  - {label: CZSL-CV mof, against: CZSL-CV sequential, method: czsl-cv, set: {memory: mean-of-features},
     published: {cub: 22.20, apy: 11.44, awa1: 31.72, awa2: 34.12, sun: 19.64}}
  - {label: CZSL-CA offline, method: czsl-ca, setting: offline,
     published: {cub: 52.40, apy: 40.10, awa1: 64.10, awa2: 63.90, sun: 40.6}}
  - {label: CZSL-CA sequential, method: seq-cada,
     published: {cub: 28.90, apy: 6.60, awa1: 23.86, awa2: 26.56, sun: 23.44}}
  - {label: CZSL-CA res, against: CZSL-CA sequential, method: czsl-ca, set: {memory: reservoir},
     published: {cub: 45.65, apy: 29.24, awa1: 60.80, awa2: 62.81, sun: 32.21}}
  - {label: CZSL-CA rb, against: CZSL-CA sequential, method: czsl-ca, set: {memory: ring},
     published: {cub: 46.19, apy: 33.64, awa1: 63.73, awa2: 63.77, sun: 32.35}}
  - {label: CZSL-CA mof, against: CZSL-CA sequential, method: czsl-ca, set: {memory: mean-of-features},
     published: {cub: 27.84, apy: 31.78, awa1: 58.09, awa2: 58.69, sun: 27.73}}
