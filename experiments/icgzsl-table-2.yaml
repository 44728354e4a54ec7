title: "ICGZSL, Table 2: the walk in attribute-based zero-shot learning"
paper: ICGZSL's paper
setting: offline
seeds: 3
metrics: [mHA]
datasets: [awa2, apy, sun]
rows:
  - {label: SYNC, lacks: czsl lacks the method,
     published: {awa2: 18.0, apy: 13.3, sun: 13.4}}
  - {label: SAE, lacks: czsl lacks the method,
     published: {awa2: 2.2, apy: 0.9, sun: 11.8}}
  - {label: DEM, lacks: czsl lacks the method,
     published: {awa2: 25.1, apy: 19.4, sun: 25.6}}
  - {label: FeatGen, lacks: czsl lacks the method,
     published: {awa2: 17.6, apy: 21.4, sun: 24.9}}
  - {label: cycle-(U)WGAN, lacks: czsl lacks the method,
     published: {awa2: 19.2, apy: 23.6, sun: 24.4}}
  - {label: LsrGAN, method: lsrgan,
     published: {awa2: 48.7, apy: 31.5, sun: 44.8}}
  - {label: LsrGAN + GRW, against: LsrGAN, method: lsrgan, set: {inductive_loss: grw},
     published: {awa2: 49.2, apy: 32.7, sun: 46.1}}
  - {label: GAZSL, method: gazsl,
     published: {awa2: 15.4, apy: 24.0, sun: 26.7}}
  - {label: GAZSL + CIZSL, against: GAZSL, method: gazsl, set: {inductive_loss: creativity},
     published: {awa2: 24.6, apy: 25.7, sun: 27.8}}
  - {label: GAZSL + GRW, against: GAZSL, method: gazsl, set: {inductive_loss: grw},
     published: {awa2: 39.0, apy: 27.2, sun: 27.9}}
