title: "Generalized CZSL, Figure 4: the latent width"
paper: Generalized CZSL's paper
curve: latent
seeds: 3
metrics: [mHA]
datasets:
  - {label: CUB static, dataset: cub}
  - {label: CUB dynamic, dataset: cub, setting: dynamic}
notes:
  - The paper gives its curves as pictures only, so no published figure stands beside these.
  - The values along the axis are czsl's choice.
rows:
  - {label: CZSL-CA+res, method: czsl-ca, set: {memory: reservoir}, vary: {latent: [16, 32, 50, 64, 128]}}
  - {label: CZSL-CA+rb, method: czsl-ca, set: {memory: ring}, vary: {latent: [16, 32, 50, 64, 128]}}
  - {label: CZSL-CA+mof, method: czsl-ca, set: {memory: mean-of-features}, vary: {latent: [16, 32, 50, 64, 128]}}
