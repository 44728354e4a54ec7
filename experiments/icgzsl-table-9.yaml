title: "ICGZSL, Table 9: top-1 and H with attributes"
paper: ICGZSL's paper
setting: offline
seeds: 3
metrics: [top1, mHA]
datasets: [awa2, apy, sun]
rows:
  - {label: SJE, lacks: czsl lacks the method,
     published: {awa2: [61.9, 14.4], apy: [35.2, 6.9], sun: [53.7, 19.8]}}
  - {label: LATEM, lacks: czsl lacks the method,
     published: {awa2: [55.8, 20.0], apy: [35.2, 0.2], sun: [55.3, 19.5]}}
  - {label: ALE, lacks: czsl lacks the method,
     published: {awa2: [62.5, 23.9], apy: [39.7, 8.7], sun: [58.1, 26.3]}}
  - {label: SYNC, lacks: czsl lacks the method,
     published: {awa2: [46.6, 18.0], apy: [23.9, 13.3], sun: [56.3, 13.4]}}
  - {label: SAE, lacks: czsl lacks the method,
     published: {awa2: [54.1, 2.2], apy: [8.3, 0.9], sun: [40.3, 11.8]}}
  - {label: DEM, lacks: czsl lacks the method,
     published: {awa2: [67.1, 25.1], apy: [35.0, 19.4], sun: [61.9, 25.6]}}
  - {label: FeatGen, lacks: czsl lacks the method,
     published: {awa2: [54.3, 17.6], apy: [42.6, 21.4], sun: [60.8, 24.9]}}
  - {label: cycle-(U)WGAN, lacks: czsl lacks the method,
     published: {awa2: [56.2, 19.2], apy: [44.6, 23.6], sun: [60.3, 24.4]}}
  - {label: LsrGAN, method: lsrgan,
     published: {awa2: [60.1, 48.7], apy: [34.6, 31.5], sun: [62.5, 44.8]}}
  - {label: LsrGAN + GRW, against: LsrGAN, method: lsrgan, set: {inductive_loss: grw},
     published: {awa2: [63.7, 49.2], apy: [35.5, 32.7], sun: [64.2, 46.1]}}
  - {label: GAZSL, method: gazsl,
     published: {awa2: [58.9, 15.4], apy: [41.1, 24.0], sun: [61.3, 26.7]}}
  - {label: GAZSL + CIZSL, against: GAZSL, method: gazsl, set: {inductive_loss: creativity},
     published: {awa2: [67.8, 24.6], apy: [42.1, 25.7], sun: [63.7, 27.8]}}
  - {label: GAZSL + GRW, against: GAZSL, method: gazsl, set: {inductive_loss: grw},
     published: {awa2: [68.4, 39.0], apy: [43.3, 27.2], sun: [62.1, 27.9]}}
